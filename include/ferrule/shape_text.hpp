#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ferrule/export.hpp"
#include "ferrule/shape.hpp"

// Shapes as OpenVINO's tools write them: "image[1,3,224,224],ids[1..8,?]".
namespace ferrule {

struct Bracket {
  /// The last name before it, which is empty if there has been none.
  std::string name;
  /// Without spaces round its items, which commas part.
  std::string inside;
};

FERRULE_API std::vector<Bracket> parse_brackets(std::string_view text);

/// What is inside a pair of brackets. An axis is "3", "1..8", "1..", "..8", or "?" or "-1" for any.
FERRULE_API PartialShape parse_shape(std::string_view inside);

}  // namespace ferrule
