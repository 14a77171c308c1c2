#include "api/exports.hpp"

#include <algorithm>
#include <ostream>
#include <set>

#include "api/compiled_model_state.hpp"
#include "api/model_internals.hpp"
#include "base/system/file_writing.hpp"
#include "base/system/memory.hpp"
#include "base/tensor_access.hpp"
#include "base/weights/weight_loader.hpp"
#include "formats/stored/manifest.hpp"

namespace ferrule {
namespace {

constexpr std::string_view kCannotReadExport = "cannot read the export";

std::string cannot_read_export(const std::filesystem::path& path) {
  return fmt::format("{} '{}'", kCannotReadExport, path.string());
}

std::vector<std::byte> start_of_file(const std::filesystem::path& path) {
  const OpenFile file(path);
  std::vector<std::byte> start(std::min(file.size(), stored::kHeaderSize));
  file.read(0, start);
  return start;
}

/// Makes blocks of the weights in a private copy of an export, so that they can give up their
/// pages.
class WeightAdopter {
 public:
  Tensor operator()(element::Type type, const Shape& shape, const std::string& note,
                    const SharedBytes& elements) {
    Tensor tensor = stored::tensor_in_place(type, shape, note, elements);
    if (elements.bytes.size() < WeightBlock::kLeastBytes) return tensor;
    Tensor& first = adopted_[{elements.bytes.data(), type}];
    if (first) return with_view(first, View::dense(shape));
    // A block has one type.
    if (!blobs_.insert(elements.bytes.data()).second) return first = clone(tensor);
    return first = WeightBlock::adopt(tensor, WeightBlock::Pages::owned, new_weight_id());
  }

 private:
  std::map<std::pair<const std::byte*, element::Type>, Tensor> adopted_;
  std::set<const std::byte*> blobs_;
};

// `file` is from `allocate_pages`.
std::shared_ptr<Model> model_in_export(const SharedBytes& file) {
  stop_huge_pages({const_cast<std::byte*>(file.bytes.data()), file.bytes.size()});
  stored::Container container(file);
  std::shared_ptr<Model> model =
      ModelInternals::from_stored(stored::unpack(container, WeightAdopter()));
  // This release may infer the outputs otherwise than the one that wrote them.
  model->reshape(std::map<std::string, PartialShape>());
  return model;
}

stored::ContainerWriter pack_export(const Model& model, const Config& config) {
  stored::StoredModel exported = ModelInternals::to_stored(model);
  exported.settings = config.for_export();
  stored::ContainerWriter container = stored::pack(exported);
  container.manifest["release"] = FERRULE_VERSION;
  container.manifest["device"] = stored::escape(config.device());
  return container;
}

}  // namespace

bool is_export(Bytes bytes) { return stored::has_magic(bytes); }

bool is_export(const std::filesystem::path& path) try {
  return is_export(start_of_file(path));
} catch (const Error&) {
  return false;
}

void require_export(Bytes bytes) {
  concerning(kCannotReadExport, [&] { stored::require_header(bytes); });
}

void require_export(const std::filesystem::path& path) {
  concerning(cannot_read_export(path), [&] { stored::require_header(start_of_file(path)); });
}

std::shared_ptr<Model> read_export(const std::filesystem::path& path, FileLog& files) {
  files.add(path);
  return concerning(cannot_read_export(path),
                    [&] { return model_in_export(OpenFile(path).copy()); });
}

std::shared_ptr<Model> read_export(Bytes bytes) {
  return concerning(kCannotReadExport, [&] {
    const std::shared_ptr<std::byte> copy = allocate_pages(bytes.size());
    std::ranges::copy(bytes, copy.get());
    return model_in_export({{copy.get(), bytes.size()}, copy});
  });
}

std::shared_ptr<Model> read_export(std::istream& stream) {
  return concerning(kCannotReadExport,
                    [&] { return model_in_export(stored::read_container(stream)); });
}

void CompiledModel::export_model(std::ostream& stream) const {
  concerning("cannot export the model", [&] {
    const auto require_sound = [](const std::ostream& written) {
      require(!written.fail(), "writing to the stream failed");
    };
    pack_export(model(), state().config).write([&](Bytes bytes) {
      require_sound(stream.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)));
    });
    require_sound(stream.flush());
  });
}

void CompiledModel::export_model(const std::filesystem::path& path) const {
  concerning(fmt::format("cannot export the model to '{}'", path.string()), [&] {
    const stored::ContainerWriter container = pack_export(model(), state().config);
    replace_file(path, FileUse::kept, [&](const ByteSink& sink) { container.write(sink); });
  });
}

}  // namespace ferrule
