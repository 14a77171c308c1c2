#pragma once

#include "graph/op.hpp"

// Operators that put a larger tensor together from their inputs.
namespace ferrule::ops {

struct Concat {
  static constexpr std::string_view name = "Concat";
  int64_t axis;

  Role role(size_t /*input*/) const { return Role::moved; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Concat&) const = default;
};

/// Inputs: the data; the pads, first before and then after every axis, where a negative one crops;
/// and a scalar to fill with.
struct Pad {
  static constexpr std::string_view name = "Pad";
  enum class Mode : uint8_t { constant, edge, reflect, wrap };
  Mode mode = Mode::constant;

  Role role(size_t input) const { return input == 1 ? Role::sizing : Role::moved; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Pad&) const = default;
};

}  // namespace ferrule::ops
