#include "context.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <sstream>

#include "ferrule/error.hpp"

namespace ferrule::ort {
namespace {

namespace fs = std::filesystem;

constexpr const char* kContextType = "EPContext";
constexpr const char* kContextDomain = "com.microsoft";
/// The export, or the name of its file.
constexpr const char* kContextContents = "ep_cache_context";
constexpr const char* kContextIsEmbedded = "embed_mode";
constexpr const char* kContextSource = "source";

template <class T>
T attribute_of(Ort::ConstNode node, std::string_view name, T otherwise) {
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    if (attribute.GetName() == name) Ort::ThrowOnError(attribute.GetValue(otherwise));
  }
  return otherwise;
}

fs::path find_export(const std::string& name, Ort::ConstGraph graph,
                     const ContextOptions& options) {
  // The check is on the name alone: a download cache keeps each file as a link to another folder.
  const fs::path file = name;
  if (file.is_absolute() || std::ranges::count(file, "..") > 0 ||
      name.find('\0') != std::string::npos) {
    throw Error(
        fmt::format("its file {:?} must be a relative path within the model's folder", name));
  }
  const fs::path model =
      graph.GetModelPath().empty() ? options.path : fs::path(graph.GetModelPath());
  if (model.empty()) {
    throw Error(fmt::format(
        "a model given as bytes needs ep.context_file_path, to look for {:?} beside that", name));
  }
  return model.parent_path() / file;
}

CompiledModel import_context(const Piece& piece, const Target& target) {
  const Options& options = target.options;
  const auto contents = attribute_of<std::string>(piece.nodes.front(), kContextContents, "");
  if (attribute_of<int64_t>(piece.nodes.front(), kContextIsEmbedded, 1) != 0) {
    return target.core.import_model(std::as_bytes(std::span(contents)), options.device,
                                    options.config);
  }
  return target.core.import_model(find_export(contents, piece.graph, options.context),
                                  options.device, options.config);
}

// ONNX Runtime's own default for the model's path is <source>_ctx.onnx.
fs::path place_for_export(Ort::ConstGraph graph, size_t number, const ContextOptions& options) {
  const fs::path source = graph.GetModelPath();
  if (options.path.empty() && source.empty()) {
    throw Error(
        "there is no place for the EPContext model's files: set ep.context_file_path or "
        "ep.context_embed_mode");
  }
  fs::path path = options.path.empty() ? source : options.path;
  return path.replace_extension() +=
         fmt::format("{}_ferrule_{}.bin", options.path.empty() ? "_ctx" : "", number);
}

std::string store_export(const CompiledModel& compiled, Ort::ConstGraph graph, size_t number,
                         const ContextOptions& options) {
  if (!options.embeds) {
    const fs::path path = place_for_export(graph, number, options);
    compiled.export_model(path);
    return path.filename();
  }
  std::ostringstream stream;
  compiled.export_model(stream);
  if (stream.view().size() > std::numeric_limits<int>::max()) {
    throw Error("an ONNX model cannot embed more than 2 GB: set ep.context_embed_mode to 0");
  }
  return std::move(stream).str();
}

}  // namespace

bool is_context(Ort::ConstNode node) {
  return node.GetOperatorType() == kContextType && node.GetDomain() == kContextDomain &&
         attribute_of<std::string>(node, kContextSource, "") == kProviderName;
}

CompiledModel load_context(const Piece& piece, const Target& target) try {
  CompiledModel compiled = import_context(piece, target);
  if (compiled.inputs().size() != piece.inputs.size() ||
      compiled.outputs().size() != piece.outputs.size()) {
    throw Error("its export has other inputs or outputs than it has");
  }
  std::map<std::string, PartialShape> shapes;
  for (size_t i = 0; i < piece.inputs.size(); ++i) {
    const auto shape = target.options.shapes.find(piece.inputs[i].GetName());
    if (shape != target.options.shapes.end())
      shapes[compiled.input(i).get_any_name()] = shape->second;
  }
  return shapes.empty() ? compiled : target.compile_reshaped(compiled, shapes);
} catch (const Error& error) {
  throw Error(
      fmt::format("the EPContext node {:?}: {}", piece.nodes.front().GetName(), error.what()));
}

Ort::Node write_context(const CompiledModel& compiled, const Piece& piece, const std::string& name,
                        size_t number, const ContextOptions& options) {
  std::vector<Ort::OpAttr> attributes;
  const auto add_text = [&](const char* key, std::string_view text) {
    attributes.emplace_back(key, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
  };
  const auto add_flag = [&](const char* key, int64_t flag) {
    attributes.emplace_back(key, &flag, 1, ORT_OP_ATTR_INT);
  };
  add_text(kContextContents, store_export(compiled, piece.graph, number, options));
  add_flag(kContextIsEmbedded, options.embeds ? 1 : 0);
  add_flag("main_context", 1);
  add_text(kContextSource, kProviderName);
  add_text("partition_name", options.name_prefix + name);
  add_text("ep_sdk_version", get_version());
  return {kContextType,           kContextDomain,          name,
          names_of(piece.inputs), names_of(piece.outputs), attributes};
}

}  // namespace ferrule::ort
