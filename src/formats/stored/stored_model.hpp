#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "config/config.hpp"
#include "graph/source.hpp"

namespace ferrule::stored {

class Container;
class ContainerWriter;

/// All that a `Model` is.
struct StoredModel {
  std::shared_ptr<const ModelSource> source;
  /// As they have been reshaped, selected and exposed.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, std::string> affinities;
  /// Those of an export.
  std::vector<GivenSection> settings = {};
};

/// What a cache entry may say of a tensor, for the same build to read.
struct TensorNote {
  /// Empty for no note.
  std::string text;
  bool omits_elements = false;
};
/// It is called for each tensor that is not of strings, and may add blobs to the container.
using NoteTensor = std::function<TensorNote(const Tensor&, ContainerWriter&)>;
/// Makes each such tensor. `elements` has no owner if they were omitted; tensors may share them.
using SupplyTensor = std::function<Tensor(element::Type, const Shape&, const std::string& note,
                                          const SharedBytes& elements)>;

/// One that lies in the container's memory, and keeps that alive.
Tensor tensor_in_place(element::Type type, const Shape& shape, const std::string& note,
                       const SharedBytes& elements);

/// It refers to the tensors, and copies none.
ContainerWriter pack(const StoredModel& model, const NoteTensor& note = {});
StoredModel unpack(Container& container, const SupplyTensor& supply = tensor_in_place);

}  // namespace ferrule::stored
