#pragma once

#include <map>
#include <string>
#include <vector>

#include "ferrule/model.hpp"

// The grammar of -shape, -data_shape and -layout: `a[...],b[...]`, or `[...]` for every input.
// Results are by input name.
namespace ferrule::cli {

/// Lengths are such as `3`, `?`, `-1` or `1..8`.
std::map<std::string, PartialShape> parse_shapes(const std::string& text, const Model& model);

/// An input may have several shapes: `a[1,64][1,128]`.
std::map<std::string, std::vector<Shape>> parse_data_shapes(const std::string& text,
                                                            const Model& model);

/// `[NCHW]` or `[N,C,H,W]`.
std::map<std::string, Layout> parse_layouts(const std::string& text, const Model& model);

/// `a[0.5,1,2]`. Without a name, they are for every input.
std::map<std::string, std::vector<float>> parse_numbers(const char* flag, const std::string& text,
                                                        const Model& model);

}  // namespace ferrule::cli
