#pragma once

#include <algorithm>

#include "ops/shapes.hpp"
#include "runtime/planner.hpp"

// What the plans for a decoder's tokens have in common, so that each has only its gaps to plan.
namespace ferrule {

/// A bit for each.
inline uint32_t differing_axes(const Shape& a, const Shape& b) {
  uint32_t axes = 0;
  for (size_t axis = 0; axis < a.size(); ++axis) axes |= a[axis] != b[axis] ? 1U << axis : 0;
  return axes;
}

struct Planner::Planned {
  ValueInfo info;                  // left empty for the graph's constants
  std::optional<Operand> operand;  // a constant gets one only when a step reads it
};

struct Planner::Outline {
  struct Gap {
    const Node* node;
    /// It uses the outline's memory, and so has to run at its own place among the outline's steps.
    bool has_place;
  };

  std::vector<Shape> input_shapes;
  std::vector<KvCache> growing;
  /// By input, a bit for each axis that may have another length.
  std::vector<uint32_t> free_axes;
  /// By value: its shape, or what is known of its elements, follows the caches' lengths.
  std::vector<bool> varies;
  /// None if the plan has cuts.
  std::shared_ptr<const Segment> segment;
  /// The nodes that read a value that varies.
  std::vector<Gap> gaps;
  /// Those that vary are empty between walks.
  std::vector<Planned> values;

  bool suits(std::span<const Shape> shapes, std::span<const KvCache> caches) const {
    for (size_t i = 0; i < shapes.size(); ++i) {
      if ((differing_axes(shapes[i], input_shapes[i]) & ~free_axes[i]) != 0) return false;
    }
    return std::ranges::equal(growing, caches);
  }

  /// True for shape arithmetic that reads none of its inputs' free axes.
  bool fixes(const Op& op) const {
    const auto* lengths = op.as<ops::DimValues>();
    if (lengths == nullptr) return false;
    bool is_fixed = true;
    for (const Dim& value : lengths->values) {
      value.visit_symbols([&](Dim::Symbol symbol) {
        is_fixed &= (free_axes[symbol.input] >> symbol.axis & 1) == 0;
      });
    }
    return is_fixed;
  }
};

}  // namespace ferrule
