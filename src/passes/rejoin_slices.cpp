#include "ops/assembly.hpp"
#include "ops/views.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {
namespace {

// True if `part` is the elements of `whole` from `start` on along this axis, as many as is fixed.
bool is_slice_from(Value part, Value whole, int64_t axis, int64_t start) {
  return part.node().op == ops::Slice{{axis}} && part.input(0) == whole &&
         part.input(1).info().contents == Dims{start} && part.input(3).info().contents == Dims{1} &&
         part.shape()[axis].is_constant();
}

}  // namespace

// A cross-stage block splits a tensor, works on one half, and joins both halves to its results.
Value rejoin_slices(Value root, const Uses& /*uses*/) {
  const auto* concat = root.op<ops::Concat>();
  if (concat == nullptr) return {};
  Values parts = root.node().inputs;
  for (auto first = parts.begin(); first != parts.end(); ++first) {
    if (!first->is<ops::Slice>()) continue;
    const Value whole = first->input(0);
    int64_t covered = 0;
    for (auto last = first;
         last != parts.end() && is_slice_from(*last, whole, concat->axis, covered); ++last) {
      covered += last->shape()[concat->axis].value();
      if (whole.shape()[concat->axis] != covered) continue;
      *parts.erase(first, last) = whole;
      return parts.size() == 1 ? whole : root.graph().add(*concat, parts);
    }
  }
  return {};
}

}  // namespace ferrule::rules
