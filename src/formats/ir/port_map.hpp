#pragma once

#include <map>
#include <vector>

#include "ferrule/model_builder.hpp"
#include "formats/ir/xml.hpp"

// How a layer's ports meet the Parameter and Result layers of its body.
namespace ferrule::ir {

/// The <output> entries that stand for the layer's outputs, in the order of those.
std::vector<Element> mapped_outputs(Element port_map);

/// The layers of one type in a body.
class BodyLayers {
 public:
  BodyLayers(Element body, std::string_view type);
  /// Among them. Throws if it is not there.
  int64_t position_of(int64_t layer_id) const;

 private:
  Element body_;
  std::string_view type_;
  std::map<int64_t, int64_t> positions_;
};

/// Gives a Loop or a TensorIterator the attributes that formats/onnx/openvino/loops.cpp describes.
void add_loop_attributes(Element layer, OnnxNode& node);

}  // namespace ferrule::ir
