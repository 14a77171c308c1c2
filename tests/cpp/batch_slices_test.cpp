// A batch that runs a few samples at a time, against the same batch run whole.
#include "devices/cpu/batch_slices.hpp"

#include <gtest/gtest.h>

#include "devices/cpu/planners.hpp"
#include "ops/indexing.hpp"
#include "ops/shapes.hpp"
#include "ops/views.hpp"
#include "passes/optimize.hpp"
#include "runtime/planned_program.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

using Formula = std::function<Value(Trial&, Value)>;
constexpr int64_t kSamples = 5;
constexpr int64_t kSampleBytes = 4 * 5 * 5 * cpu::kFloatBytes;

struct Outcome {
  std::vector<float> elements;
  size_t steps;
};

Outcome run_with_cache(const Graph& graph, const Tensor& input, int64_t cache_bytes) {
  const cpu::Hardware hardware{cpu::available_instruction_sets().front().kernels, 1 << 20};
  Backend backend{cpu::fuse, [&](StepBuilder& steps, const NodeTask& node) {
                    return cpu::plan_node({steps, hardware}, node);
                  }};
  backend.wrap = [&](const Graph& fused, std::unique_ptr<Execution> whole) {
    return cpu::slice_batches(fused, std::move(whole), cache_bytes);
  };
  Settings settings("CPU");
  settings.give(enable_profiling(true), "test");
  const PlannedProgram program(graph, backend, {std::make_shared<ThreadPool>(ThreadPool::Seats(1))},
                               settings);
  Tensor output;
  const OutputAllocator allocate = [&](size_t /*index*/, element::Type type, const Shape& shape) {
    return output = Tensor(type, shape);
  };
  std::vector<ProfilingInfo> profile;
  program.create_execution()->run({0, {&input, 1}, allocate, std::atomic<bool>(), profile});
  return {to_vector<float>(output), profile.size()};
}

/// Into how many slices a batch is cut. The results must not depend on that.
size_t slices_of(const Formula& formula, int64_t cache_bytes = 1) {
  Trial trial(0);
  Graph& graph = trial.graph();
  const Value x = graph.add_input({"x", element::f32, {Dimension(), 4, 5, 5}});
  graph.add_output("y", apply(ops::Unary::Kind::tanh, formula(trial, x)));
  const std::unique_ptr<Graph> optimized = optimize(graph);
  const Tensor input = trial.random({kSamples, 4, 5, 5});
  const Outcome whole = run_with_cache(*optimized, input, 1 << 30);
  const Outcome sliced = run_with_cache(*optimized, input, cache_bytes);
  EXPECT_EQ(sliced.elements.size(), whole.elements.size());
  for (size_t i = 0; i < std::min(sliced.elements.size(), whole.elements.size()); ++i) {
    EXPECT_NEAR(sliced.elements[i], whole.elements[i], 1e-5);
  }
  return (sliced.steps + whole.steps - 1) / whole.steps;
}

Value back_to_batch(Value rows, Value x) { return reshape(rows, shape_of(x)); }
Value swap_with_rows(Value x) { return transpose(x, {2, 1, 0, 3}); }
Value softmax_on(Value x, int64_t axis) { return x.graph().add(ops::Softmax{axis}, {x}); }

TEST(BatchSlices, AreTakenWhereSamplesStayApart) {
  const std::vector<Formula> formulas{
      [](Trial& trial, Value x) {
        const ops::Conv conv{{std::vector<ops::WindowAxis>(2)}};
        return trial.graph().add(conv, {x, trial.weight({4, 4, 1, 1})}) + x;
      },
      [](Trial& trial, Value x) {
        return back_to_batch(matmul(reshape(x, Shape{-1, 5}), trial.weight({5, 5})), x);
      },
      [](Trial&, Value x) { return swap_with_rows(softmax_on(swap_with_rows(x), 0)); },
      [](Trial& trial, Value x) { return concat({expand(trial.weight({5}), shape_of(x)), x}, 1); },
      [](Trial&, Value x) { return x - reduce(ops::Reduce::Kind::mean, x, {2, 3}); },
      [](Trial&, Value x) { return matmul(slice(x, 1, 0, 2), slice(x, 1, 2, 4)); },
  };
  for (size_t i = 0; i < formulas.size(); ++i) EXPECT_GT(slices_of(formulas[i]), 2) << i;
}

TEST(BatchSlices, AreNotTakenWhereSamplesMeet) {
  const std::vector<Formula> formulas{
      [](Trial&, Value x) { return softmax_on(x, 0); },
      [](Trial&, Value x) { return x - reduce(ops::Reduce::Kind::mean, x, {0}); },
      [](Trial&, Value x) { return x + slice(x, 0, 0, 1); },
      [](Trial&, Value x) { return x + swap_with_rows(x); },
      [](Trial&, Value x) { return back_to_batch(swap_with_rows(x), x); },
      [](Trial&, Value x) { return x * cast(lengths_of(x, 0, 1), element::f32); },
      [](Trial&, Value x) { return reshape(concat({x, x * 2.0}, 0), Shape{-1, 8, 5, 5}); },
      [](Trial& trial, Value x) { return x + trial.weight({kSamples, 1, 1, 1}); },
      [](Trial& trial, Value x) { return concat({x, trial.weight({kSamples, 1, 5, 5})}, 1); },
      [](Trial& trial, Value x) {
        const Value rows = reshape(x, Shape{-1, 100});
        return matmul(matmul(rows, trial.weight({100, kSamples}, 0.1F)), rows);
      },
      [](Trial& trial, Value x) {
        Graph& graph = trial.graph();
        return graph.add(ops::Slice{{0}}, {x, integers(graph, {-1}), integers(graph, {INT64_MIN}),
                                           integers(graph, {-1})});
      },
      [](Trial& trial, Value x) {
        const Value pads = integers(trial.graph(), {1, 0, 0, 0, -1, 0, 0, 0});
        return trial.graph().add(ops::Pad{}, {x, pads, scalar_like(x, 0)});
      },
  };
  for (size_t i = 0; i < formulas.size(); ++i) EXPECT_EQ(slices_of(formulas[i]), 1) << i;
}

TEST(BatchSlices, AreAsLargeAsTheCacheOrTheWeightsAsk) {
  const Formula same = [](Trial&, Value x) { return x; };
  EXPECT_EQ(slices_of(same, 2 * kSamples * kSampleBytes), 1);
  EXPECT_EQ(slices_of(same, 8 * kSampleBytes), 3);  // of two samples, in and out, in half of it
  EXPECT_EQ(slices_of([](Trial& trial, Value x) {
              return matmul(reshape(x, Shape{-1, 100}), trial.weight({100, 100}, 0.1F));
            }),
            1);
}

}  // namespace
}  // namespace ferrule::testing
