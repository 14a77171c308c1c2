#pragma once

#include <vector>

#include "ferrule/model_builder.hpp"
#include "formats/ir/xml.hpp"

// How a layer's ports meet the Parameter and Result layers of its body.
namespace ferrule::ir {

/// The <output> entries that stand for the layer's outputs, in the order of those.
std::vector<Element> mapped_outputs(Element port_map);

/// The position of a layer among those of its type in the body. Throws if it is not there.
size_t position_in_body(Element body, std::string_view type, int64_t layer_id);

/// Gives a Loop or a TensorIterator the attributes that formats/onnx/openvino/loops.cpp describes.
void add_loop_attributes(Element layer, OnnxNode& node);

}  // namespace ferrule::ir
