#pragma once

#include <functional>
#include <map>
#include <string>

#include "ferrule/tensor.hpp"

// For a model whose tensors' elements are kept by the caller, in a way of its own.
namespace ferrule::onnx {

/// The keys and values of a TensorProto's `external_data`.
using ExternalData = std::map<std::string, std::string>;
/// Finds a place for a tensor's elements, and says where that is.
using PlaceTensor = std::function<ExternalData(const Tensor&)>;
/// Gives that tensor back.
using FetchTensor = std::function<Tensor(element::Type, const Shape&, const ExternalData&)>;

}  // namespace ferrule::onnx
