#pragma once

#include "devices/gpu/expression.hpp"
#include "graph/graph.hpp"

namespace ferrule::gpu {

/// Elementwise operators as one kernel, or as the end of the kernel of a `main` operator. Inputs:
/// those of `main`, and then the expression's.
struct Fused {
  static constexpr std::string_view name = "Elementwise";
  std::optional<Op> main;
  size_t main_inputs = 0;
  Expression epilogue;

  Role role(size_t input) const { return input < main_inputs ? main->role(input) : Role::computed; }
  ValueInfo infer(Inputs inputs) const;
  int64_t flops(Inputs inputs, const Shape& output) const;
  bool operator==(const Fused&) const = default;
};

std::unique_ptr<Graph> fuse(const Graph& graph);

}  // namespace ferrule::gpu
