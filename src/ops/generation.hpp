#pragma once

#include <atomic>
#include <memory>

#include "graph/op.hpp"

// Operators that make a tensor from a description of it.
namespace ferrule::ops {

/// Inputs: scalars for the first element, the limit, which is left out, and the step.
struct Range {
  static constexpr std::string_view name = "Range";

  Role role(size_t /*input*/) const { return Role::sizing; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Range&) const = default;
};

/// Fresh numbers for every run. Input: their shape.
struct Random {
  static constexpr std::string_view name = "Random";
  enum class Distribution : uint8_t {
    normal,   // with mean 0 and deviation 1
    uniform,  // in [0, 1)
  };
  Distribution distribution;
  element::Type type;
  /// Each run takes the next seed, so runs on several threads share no generator.
  std::shared_ptr<std::atomic<uint64_t>> next_seed;

  Role role(size_t /*input*/) const { return Role::sizing; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  /// Not even to itself, which keeps it from being merged or folded.
  bool operator==(const Random& /*other*/) const { return false; }
};

}  // namespace ferrule::ops
