#include "runtime/appending.hpp"

#include <algorithm>

#include "base/growing_tensor.hpp"
#include "base/strided_copy.hpp"
#include "ops/assembly.hpp"
#include "ops/cache_update.hpp"
#include "runtime/workspace.hpp"

namespace ferrule {
namespace {

std::optional<int64_t> appended_axis(const Op& op) {
  if (const auto* concat = op.as<ops::Concat>()) return concat->axis;
  const auto* update = op.as<ops::CacheUpdate>();
  if (update != nullptr && update->mode == ops::CacheUpdate::Mode::append) return update->axis;
  return std::nullopt;
}

void append_parts(StepBuilder& steps, const NodeTask& node, const KvCache& cache,
                  const Operand& present) {
  std::vector<Operand> operands{present};
  std::vector<StridedCopy> copies;
  int64_t length = node.inputs[0].shape()[cache.axis];
  for (const Operand& part : node.inputs.subspan(1)) {
    const int64_t count = part.shape()[cache.axis];
    if (count == 0) continue;
    operands.push_back(part);
    copies.emplace_back(part.type, part.view, present.view.sliced(cache.axis, length, count));
    length += count;
  }
  steps.add_step("append", operands, [=, copies = std::move(copies)](const Frame& frame) {
    grow_first_operand(frame, cache, length, /*keeps_past=*/true);
    for (size_t i = 0; i < copies.size(); ++i) {
      copies[i].run(frame.data<void>(1 + i), frame.data<void>(0));
    }
  });
}

// Only a run tells whether every sequence goes on from the end of the past.
void append_at_starts(StepBuilder& steps, const NodeTask& node, const KvCache& cache,
                      const Operand& present) {
  const int64_t axis = cache.axis, old_length = node.inputs[0].shape()[axis];
  const auto run = [=, entries = node.inputs[1].view](const Frame& frame) {
    const int64_t length = present.shape()[axis], count = entries.shape[axis];
    const std::span starts(frame.data<int64_t>(2), present.shape()[0]);
    for (const int64_t start : starts)
      ops::CacheUpdate::check_start(start, old_length, count, length);
    grow_first_operand(frame, cache, length, std::ranges::min(starts) == old_length);
    for (int64_t row = 0; row < std::ssize(starts); ++row) {
      const View whole = present.view.sliced(0, row, 1);
      const int64_t end = starts[row] + count;
      StridedCopy(present.type, entries.sliced(0, row, 1), whole.sliced(axis, starts[row], count))
          .run(frame.data<void>(1), frame.data<void>(0));
      if (end == length) continue;
      const View rest = whole.sliced(axis, end, length - end);
      const int64_t zero = 0;
      StridedCopy(present.type, View().broadcast(rest.shape), rest).run(&zero, frame.data<void>(0));
    }
  };
  steps.add_step("append", {present, node.inputs[1], steps.dense(node.inputs[2])}, run);
}

}  // namespace

std::vector<KvCache> find_caches(const Graph& graph) {
  std::vector<KvCache> caches;
  for (size_t output = 0; output < graph.outputs().size(); ++output) {
    const Value present = graph.outputs()[output];
    const std::optional<int64_t> axis = appended_axis(present.node().op);
    if (!axis || present.type() == element::string) continue;
    const auto* past = present.input(0).op<Input>();
    if (past == nullptr || past->shape[*axis].is_constant()) continue;
    if (std::ranges::count(caches, past->index, &KvCache::input) == 0) {
      caches.push_back({past->index, output, *axis});
    }
  }
  return caches;
}

Operand plan_append(StepBuilder& steps, const NodeTask& node, const KvCache& cache) {
  Operand present =
      steps.unbound(node.outputs[0].type, growing_view(node.output_shape(), cache.axis));
  (node.op.is<ops::Concat>() ? append_parts : append_at_starts)(steps, node, cache, present);
  return present;
}

}  // namespace ferrule
