#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ferrule/element_type.hpp"
#include "ferrule/layout.hpp"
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

/// What people know a port by. None of it changes what is computed.
struct PortLabels {
  /// Further names, by which it can be found too.
  std::vector<std::string> aliases;
  Layout layout;
  /// The name of its Parameter or Result node, in a format that has those.
  std::string node;
};

/// An input or output of a model.
class Port {
 public:
  Port(std::string name, element::Type type, PartialShape shape, PortForm form = {},
       PortLabels labels = {})
      : name_(std::move(name)),
        type_(type),
        shape_(std::move(shape)),
        form_(std::move(form)),
        labels_(std::move(labels)) {}

  /// The name of its value in the model.
  const std::string& get_any_name() const { return name_; }
  /// That name, and then the aliases.
  std::vector<std::string> get_names() const {
    std::vector<std::string> names = labels_.aliases;
    names.insert(names.begin(), name_);
    return names;
  }
  bool has_alias(std::string_view name) const {
    return std::ranges::count(labels_.aliases, name) > 0;
  }
  element::Type get_element_type() const { return type_; }
  const PartialShape& get_partial_shape() const { return shape_; }
  /// Throws if the shape is dynamic.
  Shape get_shape() const { return shape_.to_shape(); }
  const PortForm& get_form() const { return form_; }
  const PortLabels& get_labels() const { return labels_; }
  const Layout& get_layout() const { return labels_.layout; }

  /// Copies that differ in one thing.
  Port with_shape(PartialShape shape) const {
    return {name_, type_, std::move(shape), form_, labels_};
  }
  Port with_labels(PortLabels labels) const {
    return {name_, type_, shape_, form_, std::move(labels)};
  }

  /// By name, so that ports can be the keys of a map.
  bool operator<(const Port& other) const { return name_ < other.name_; }

 private:
  std::string name_;
  element::Type type_;
  PartialShape shape_;
  PortForm form_;
  PortLabels labels_;
};

}  // namespace ferrule
