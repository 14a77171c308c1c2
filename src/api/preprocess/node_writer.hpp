#pragma once

#include <string>
#include <vector>

#include "ferrule/model_builder.hpp"

namespace ferrule::preprocess {

using Integers = std::vector<int64_t>;

/// Adds ONNX nodes to a model, under names that it does not use, and whatever its own opset is.
/// Each call returns the name of the value that it has made.
class NodeWriter {
 public:
  using Attributes = decltype(OnnxNode::attributes);

  /// The new names start with `prefix`.
  NodeWriter(ModelBuilder& model, std::string prefix) : model_(model), prefix_(std::move(prefix)) {}

  std::string unused_name(const std::string& hint) const;
  std::string add(const std::string& op_type, std::vector<std::string> inputs,
                  Attributes attributes = {});
  /// Makes `name`, which nothing defines yet, stand for `value`.
  void define(const std::string& name, const std::string& value);

  std::string integers(const Integers& numbers);
  std::string constant(element::Type type, const Shape& shape, const std::vector<double>& numbers);
  std::string cast(const std::string& x, element::Type type);
  std::string slice(const std::string& x, int64_t axis, int64_t begin, int64_t end,
                    int64_t step = 1);
  std::string transpose(const std::string& x, const Integers& order) {
    return add("Transpose", {x}, {{"perm", order}});
  }
  std::string concat(std::vector<std::string> parts, int64_t axis) {
    return add("Concat", std::move(parts), {{"axis", axis}});
  }
  std::string clip(const std::string& x, element::Type type, double least, double most);
  /// Into equal parts.
  std::vector<std::string> split(const std::string& x, int64_t axis, int64_t count);

 private:
  std::string weight(const Tensor& tensor);

  ModelBuilder& model_;
  std::string prefix_;
};

}  // namespace ferrule::preprocess
