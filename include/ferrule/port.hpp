#pragma once

#include <string>
#include <utility>

#include "ferrule/element_type.hpp"
#include "ferrule/shape.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule {

/// What a port carries, if not simply one array.
struct PortForm {
  /// A sequence of arrays, each with the port's element type and shape.
  bool is_sequence = false;
  /// It may be absent: an empty handle.
  bool is_optional = false;
  /// For a matrix whose rows ONNX presents as maps, as ZipMap does: the key of each column.
  Tensor keys;
};

/// An input or output of a model.
class Port {
 public:
  Port(std::string name, element::Type type, PartialShape shape, PortForm form = {})
      : name_(std::move(name)), type_(type), shape_(std::move(shape)), form_(std::move(form)) {}

  const std::string& get_any_name() const { return name_; }
  element::Type get_element_type() const { return type_; }
  const PartialShape& get_partial_shape() const { return shape_; }
  /// Throws if the shape is dynamic.
  Shape get_shape() const { return shape_.to_shape(); }
  const PortForm& get_form() const { return form_; }

 private:
  std::string name_;
  element::Type type_;
  PartialShape shape_;
  PortForm form_;
};

}  // namespace ferrule
