#pragma once

#include <string>
#include <utility>

#include "ferrule/element_type.hpp"
#include "ferrule/shape.hpp"

namespace ferrule {

/// An input or output of a model.
class Port {
 public:
  Port(std::string name, element::Type type, PartialShape shape)
      : name_(std::move(name)), type_(type), shape_(std::move(shape)) {}

  const std::string& get_any_name() const { return name_; }
  element::Type get_element_type() const { return type_; }
  const PartialShape& get_partial_shape() const { return shape_; }
  /// Throws if the shape is dynamic.
  Shape get_shape() const { return shape_.to_shape(); }

 private:
  std::string name_;
  element::Type type_;
  PartialShape shape_;
};

}  // namespace ferrule
