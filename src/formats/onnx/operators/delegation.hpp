#pragma once

#include "formats/onnx/operators/node_context.hpp"

namespace ferrule::onnx {

/// The first result of the node as if it were of this type. It may have more inputs and attributes.
Value lower_as(std::string_view type, NodeContext& node);

/// Another ONNX operator, which does a part of a node's work.
class Delegate {
 public:
  /// `opset` is that of the operator's domain.
  explicit Delegate(std::string op_type, int64_t opset = 22, std::string domain = "ai.onnx");

  /// Passes on those of these attributes that the node has.
  template <class T>
  Delegate& with(NodeContext& node, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
      if (auto value = node.find<T>(name)) node_.attributes.emplace(name, *std::move(value));
    }
    return *this;
  }
  Delegate& set(std::string name, Attribute value) {
    node_.attributes.insert_or_assign(std::move(name), std::move(value));
    return *this;
  }
  /// Inputs after the first may be empty handles.
  Values lower(Values inputs, size_t output_count) const;
  Value operator()(Values inputs) const { return lower(std::move(inputs), 1).front(); }

 private:
  OnnxNode node_;
  int64_t opset_;
};

}  // namespace ferrule::onnx
