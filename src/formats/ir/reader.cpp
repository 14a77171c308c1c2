#include "base/limits.hpp"
#include "base/text.hpp"
#include "formats/ir/graph_reader.hpp"
#include "formats/ir/ir.hpp"
#include "formats/onnx/lfs.hpp"

namespace ferrule::ir {
namespace {

constexpr int64_t kOldestIrVersion = 10, kNewestIrVersion = 11;
// A layer takes about 600 bytes, so this is room for as many as a model may have.
constexpr size_t kMaxXmlBytes = 1 << 30;

/// Finding an attribute takes time in proportion to their number, and no layer has over 20.
struct AttributeCounter : pugi::xml_tree_walker {
  static constexpr int kMost = 256;

  bool for_each(Element& element) override {
    require(std::distance(element.attributes_begin(), element.attributes_end()) <= kMost,
            "<{}> is past the limit of {} attributes", element.name(), kMost);
    return true;
  }
};

// A key that cannot be an element's name is in the attribute "name".
AnyMap read_rt_info(Element section, int depth = 0) {
  require(depth < kMaxNesting, "its rt_info is nested more than {} deep", kMaxNesting);
  AnyMap entries;
  for (const Element entry : section.children()) {
    if (entry.type() != pugi::node_element) continue;
    const pugi::xml_attribute value = entry.attribute("value");
    entries[entry.attribute("name").as_string(entry.name())] =
        value.empty() ? Any(read_rt_info(entry, depth + 1)) : Any(value.value());
  }
  return entries;
}

Metadata read_metadata(Element net) {
  Metadata metadata = ModelBuilder().metadata;
  metadata.name = text_of(net, "name");
  metadata.producer = "OpenVINO";
  const Element section = net.child("rt_info");
  metadata.rt_info = read_rt_info(section.empty() ? net.child("meta_data") : section);
  return metadata;
}

ModelBuilder parse(std::span<const std::byte> text, Constants& constants) {
  require(!text.empty(), "it is empty");
  require(text.size() <= kMaxXmlBytes, "it is past the limit of {} bytes of XML", kMaxXmlBytes);
  onnx::refuse_lfs_pointer(text);
  pugi::xml_document document;
  const pugi::xml_parse_result result = document.load_buffer(text.data(), text.size());
  require(bool(result), "it is not well-formed XML: {}, at byte {}", result.description(),
          result.offset);
  AttributeCounter counter;
  document.traverse(counter);
  const Element net = document.document_element();
  require(to_upper(net.name()) == "NET", "it is not an OpenVINO IR: its root is <{}>, not <net>",
          net.name());
  const int64_t version = integer_of(net, "version");
  require(version >= kOldestIrVersion && version <= kNewestIrVersion,
          "it has IR version {}, but only {} and {} are supported{}", version, kOldestIrVersion,
          kNewestIrVersion, version < kOldestIrVersion ? ": convert the original model again" : "");
  ModelBuilder model = read_graph(net, version, constants);
  model.metadata = read_metadata(net);
  constants.finish();
  return model;
}

}  // namespace

bool is_ir(const std::filesystem::path& path) {
  return to_upper(path.extension().string()) == ".XML";
}

bool is_ir(std::span<const std::byte> bytes) {
  constexpr std::string_view spaces_and_byte_order_mark = " \t\r\n\xEF\xBB\xBF";
  const std::string_view text =
      trim({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, spaces_and_byte_order_mark);
  return text.starts_with("<?xml") || text.starts_with("<net") || text.starts_with("<!--");
}

ModelBuilder read(const std::filesystem::path& path, const std::filesystem::path& weights,
                  FileLog& files) {
  return concerning(fmt::format("cannot read '{}'", path.string()), [&] {
    files.add(path);
    const MappedFile file(path);
    Constants constants(
        weights.empty() ? std::filesystem::path(path).replace_extension(".bin") : weights, files);
    return parse(file.bytes(), constants);
  });
}

ModelBuilder read(std::span<const std::byte> text, std::span<const std::byte> weights) {
  return concerning("cannot read the model's text", [&] {
    Constants constants(weights);
    return parse(text, constants);
  });
}

}  // namespace ferrule::ir
