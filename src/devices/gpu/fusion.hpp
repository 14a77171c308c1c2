#pragma once

#include "devices/gpu/planners.hpp"

namespace ferrule::gpu {

/// Elementwise operators as one kernel, or as the end of the kernel of a `main` operator. Inputs:
/// those of `main`, and then the expression's.
struct Fused {
  static constexpr std::string_view name = "Elementwise";
  std::optional<Op> main;
  size_t main_inputs = 0;
  Expression epilogue;
  Halves halves = {};

  Role role(size_t input) const { return input < main_inputs ? main->role(input) : Role::computed; }
  ValueInfo infer(Inputs inputs) const;
  int64_t flops(Inputs inputs, const Shape& output) const;
  bool operator==(const Fused&) const = default;
};

/// It may be shape arithmetic, which planning can do only as long as it is not fused.
bool is_tiny(Value value);
/// How a value would look as part of a larger kernel, if it can be.
std::optional<Fused> as_fused(Value value);

std::unique_ptr<Graph> fuse(const Graph& graph, const Target& target);

}  // namespace ferrule::gpu
