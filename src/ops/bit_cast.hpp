#pragma once

#include <cstring>

#include "base/narrow_types.hpp"
#include "graph/op.hpp"

namespace ferrule::ops {

/// The same bits as another type. That is not boolean, since most bytes are no boolean.
struct BitCast {
  static constexpr std::string_view name = "BitCast";
  element::Type to;

  ValueInfo infer(Inputs inputs) const {
    const element::Type from = inputs[0].type;
    require(from != element::string && to != element::string, "a string has no bits to cast");
    require(bit_width(from) == bit_width(to), "{} has {} bits, but {} has {}", from,
            bit_width(from), to, bit_width(to));
    return {to, inputs[0].shape};
  }
  void evaluate(Arrays inputs, Arrays outputs) const {
    std::memcpy(outputs[0].address, inputs[0].address, inputs[0].size() * element::size_of(to));
  }
  bool operator==(const BitCast&) const = default;
};

}  // namespace ferrule::ops
