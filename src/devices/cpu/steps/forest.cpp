// Decision trees: threads share the rows, or when those are few, the trees.
#include "ops/forest.hpp"

#include <algorithm>

#include "devices/cpu/planners.hpp"

namespace ferrule::cpu {
namespace {

using ops::Forest;

void share_rows(StepBuilder& steps, const Forest& forest, const Operand& input,
                const Operand& output, int64_t tasks) {
  const int64_t rows = input.shape()[0];
  const auto run = [=](const Frame& frame) {
    frame.team.for_each(tasks, [&](int64_t task, int thread) {
      forest.predict(frame.array(0, input), even_part(rows, tasks, task, Forest::kLanes),
                     frame.array(1, output), frame.scratch<void>(thread));
    });
  };
  steps.add_step("forest_by_rows", {input, output}, run, forest.scratch_bytes(rows));
}

// Each thread then keeps only its own trees in its cache.
void share_trees(StepBuilder& steps, const Forest& forest, const Operand& input,
                 const Operand& output, int64_t tasks) {
  const Interval rows{0, input.shape()[0]};
  const int64_t size = output.view.size();
  const Operand tallies = steps.allocate(element::f64, View::dense({tasks, size}));
  const auto run = [=](const Frame& frame) {
    frame.team.for_each(tasks, [&](int64_t task, int thread) {
      // In scratch, since the tallies of a few rows share a cache line.
      auto* const totals = frame.scratch<double>(thread);
      const Interval trees = even_part(forest.tree_count(), tasks, task, Forest::kLanes);
      forest.tally(frame.array(0, input), rows, trees, totals, totals + size);
      std::copy_n(totals, size, frame.data<double>(2) + task * size);
    });
    forest.conclude(frame.data<double>(2), tasks, rows, frame.array(1, output));
  };
  steps.add_step("forest_by_trees", {input, output, tallies}, run, forest.scratch_bytes(rows.end));
}

}  // namespace

std::vector<Operand> plan_forest(const Planning& planning, const NodeTask& node) {
  const auto* forest = node.op.as<Forest>();
  if (forest == nullptr) return {};
  StepBuilder& steps = planning.steps;
  const Operand input = steps.dense(node.inputs[0]);
  const Operand output = steps.allocate(input.type, View::dense(node.output_shape()));

  const int64_t rows = input.shape()[0], threads = steps.threads();
  const int64_t affordable = planning.tasks_for(rows * forest->cycles_per_row());
  const int64_t parts = std::min(affordable, threads);
  if (parts > 1 && rows <= forest->block_rows() && forest->tree_count() >= parts * Forest::kLanes) {
    share_trees(steps, *forest, input, output, parts);
  } else {
    // A task fetches all the trees, so it should have a whole block if every thread can.
    const int64_t blocks = round_up(ceil_div(rows, forest->block_rows()), threads);
    share_rows(steps, *forest, input, output,
               std::min({affordable, blocks, ceil_div(rows, Forest::kLanes)}));
  }
  return {output};
}

}  // namespace ferrule::cpu
