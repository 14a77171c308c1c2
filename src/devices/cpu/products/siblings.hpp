#pragma once

#include "devices/cpu/fusion.hpp"

namespace ferrule::cpu {

/// Products of one input by matrices of weights, such as attention's queries, keys and values. They
/// are one step, which prepares the input once. The weights stay apart, and so are not copied.
///
/// Inputs: the data, and then the weights and any bias of each in turn. Each has an output. None
/// has a residual but a gate, which is the output before its own.
struct SiblingProducts {
  static constexpr std::string_view name = ops::MatMul::name;
  std::vector<Fused<ops::MatMul>> members;

  std::vector<ValueInfo> infer(Inputs inputs) const;
  bool operator==(const SiblingProducts&) const = default;
};

std::unique_ptr<Graph> join_siblings(std::unique_ptr<Graph> graph);

}  // namespace ferrule::cpu
