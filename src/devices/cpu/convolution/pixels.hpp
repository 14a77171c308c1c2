#pragma once

#include "devices/cpu/planners.hpp"
#include "ops/resize.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::cpu {

/// A Resize in f32 that reads u8. A frame that shrinks is then not widened first, all of it.
struct ResizeOfBytes {
  static constexpr std::string_view name = "Resize";
  ops::Resize resize;

  Role role(size_t input) const { return resize.role(input); }
  ValueInfo infer(Inputs inputs) const;
  bool operator==(const ResizeOfBytes&) const = default;
};

Value resize_bytes(Value root, const Uses& uses);
/// Finds a convolution's image that is only cast, reordered, shifted and scaled on its way in.
Value recognize_pixels(Value root, const Uses& uses);

std::vector<Operand> plan_pixels(const Planning& planning, const NodeTask& node);

}  // namespace ferrule::cpu
