#include "formats/stored/stored_model.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/tensor_access.hpp"
#include "base/weights/weight_block.hpp"
#include "formats/onnx/model_encoder.hpp"
#include "formats/onnx/onnx.hpp"
#include "formats/stored/manifest.hpp"

namespace ferrule::stored {
namespace {

// The keys of a tensor's external data.
constexpr const char* kBlobOffset = "offset";
constexpr const char* kTensorNote = "note";

/// Gives tensors their blobs. Those that share their elements, as tied weights do, share one.
class BlobPlacer {
 public:
  explicit BlobPlacer(ContainerWriter& container) : container_(container) {}

  size_t offset_of(const Tensor& tensor) {
    if (!tensor.is_continuous() || tensor.get_size() == 0) return add(tensor);
    const auto [entry, is_new] = offsets_.try_emplace({address_of(tensor), tensor.get_byte_size()});
    if (is_new) entry->second = add(tensor);
    return entry->second;
  }

 private:
  size_t add(const Tensor& tensor) {
    const auto fetch = [tensor] {
      const auto dense = std::make_shared<const Tensor>(continuous(on_loan(tensor)));
      return SharedBytes{bytes_of(*dense), dense};
    };
    return container_.add_blob(tensor.get_byte_size(), fetch).offset;
  }

  ContainerWriter& container_;
  std::map<std::pair<const void*, size_t>, size_t> offsets_;
};

SharedBytes elements_in(Container& container, const std::string& offset, size_t length) {
  Extent extent{.length = length};
  const char* end = offset.data() + offset.size();
  const auto [stop, error] = std::from_chars(offset.data(), end, extent.offset);
  require(error == std::errc() && stop == end, "'{}' is not an offset", offset);
  return container.take_blob(extent);
}

ModelBuilder definition_in(Container& container, const SupplyTensor& supply) {
  const auto fetch = [&](element::Type type, const Shape& shape, const onnx::ExternalData& data) {
    require(type != element::string, "strings cannot be external data");
    SharedBytes elements;
    if (const auto offset = data.find(kBlobOffset); offset != data.end())
      elements = elements_in(container, offset->second, shape_size(shape) * element::size_of(type));
    const auto is_truth = [](std::byte byte) { return byte <= std::byte{1}; };
    require(type != element::boolean || std::ranges::all_of(elements.bytes, is_truth),
            "it is damaged: a boolean is neither 0 nor 1");
    return supply(type, shape, data.contains(kTensorNote) ? data.at(kTensorNote) : "", elements);
  };
  ModelBuilder definition = onnx::read_encoded(container.graph(), fetch);
  const Json& declared = container.manifest().at("declared");
  definition.inputs = ports_from(declared.at("inputs"));
  definition.outputs = ports_from(declared.at("outputs"));
  definition.metadata.rt_info = map_from(container.manifest().at("rt_info"));
  return definition;
}

}  // namespace

Tensor tensor_in_place(element::Type type, const Shape& shape, const std::string& /*note*/,
                       const SharedBytes& elements) {
  require(elements.owner != nullptr, "it has no elements, as only a cache entry's may");
  return {type, shape, const_cast<std::byte*>(elements.bytes.data()), {}, elements.owner};
}

ContainerWriter pack(const StoredModel& model, const NoteTensor& note) {
  const ModelBuilder& definition = model.source->definition();
  ContainerWriter container;
  BlobPlacer blobs(container);
  container.graph = onnx::encode_model(definition, [&](const Tensor& tensor) {
    const auto [text, omits_elements] = note ? note(tensor, container) : TensorNote();
    onnx::ExternalData data;
    if (!text.empty()) data[kTensorNote] = text;
    if (!omits_elements) data[kBlobOffset] = std::to_string(blobs.offset_of(tensor));
    return data;
  });
  Json& manifest = container.manifest;
  manifest["declared"]["inputs"] = json_of(definition.inputs);
  manifest["declared"]["outputs"] = json_of(definition.outputs);
  manifest["rt_info"] = json_of(definition.metadata.rt_info);
  manifest["inputs"] = json_of(model.inputs);
  manifest["outputs"] = json_of(model.outputs);
  manifest["affinities"] = json_of(AnyMap(model.affinities.begin(), model.affinities.end()));
  manifest["settings"] = json_of(model.settings);
  return container;
}

StoredModel unpack(Container& container, const SupplyTensor& supply) try {
  const Json& manifest = container.manifest();
  StoredModel model{.source = onnx::make_source(definition_in(container, supply)),
                    .inputs = ports_from(manifest.at("inputs")),
                    .outputs = ports_from(manifest.at("outputs")),
                    .settings = sections_from(manifest.at("settings"))};
  for (const auto& [node, device] : map_from(manifest.at("affinities")))
    model.affinities[node] = device.as<std::string>();
  return model;
} catch (const Json::exception& error) {
  fail("it is damaged: its manifest is malformed: {}", error.what());
}

}  // namespace ferrule::stored
