// Random graphs keep their results through every rewrite, fusion and fast kernel. A new rule should
// bring a move that writes what it looks for.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <numbers>

#include "ops/assembly.hpp"
#include "ops/convolution.hpp"
#include "ops/indexing.hpp"
#include "ops/normalization.hpp"
#include "ops/pooling.hpp"
#include "ops/views.hpp"
#include "test_device.hpp"
#include "trial.hpp"
#include "virtual_trial.hpp"

namespace ferrule::testing {
namespace {

using Kind = ops::Unary::Kind;
using BinaryKind = ops::Binary::Kind;
using ReduceKind = ops::Reduce::Kind;

constexpr int64_t kMaxElements = 4000;

/// Grows a graph by moves, each of which adds an operator or an idiom to a value that is there. All
/// moves are continuous and keep values near 1, so that rounding errors stay comparable.
class RandomGraph {
 public:
  explicit RandomGraph(Trial& trial) : trial_(trial), graph_(trial.graph()) {}

  Values grow(int64_t moves) {
    Shape shape = trial_.shape(trial_.pick({1, 2, 3, 4, 4, 4}), 7);
    if (shape.size() > 1 && trial_.one_in(2)) shape[1] = trial_.pick({8, 16, 24});
    Values outputs = values_ = {input(shape)};
    while (moves > 0) {
      const Value x = trial_.one_in(4) ? any_value() : outputs.front();
      const Value y = (this->*kMoves[trial_.between(0, std::ssize(kMoves) - 1)])(x);
      if (!y || element_count(lengths(y)) > kMaxElements) continue;
      outputs.front() = note(y);
      --moves;
    }
    while (trial_.one_in(2)) outputs.push_back(any_value());
    return outputs;
  }

 private:
  Shape lengths(Value x) const { return trial_.actual_shape(x); }
  Value any_value() { return values_[trial_.between(0, std::ssize(values_) - 1)]; }
  int64_t any_axis(Value x) { return trial_.between(0, x.rank() - 1); }
  Value input(const Shape& shape) { return trial_.open_input(trial_.random(shape)); }
  Value weights(const Shape& shape, int64_t depth) {
    return trial_.weight(shape, 1.7F / std::sqrt(static_cast<float>(depth)));
  }

  /// Offers a value, even one in the midst of an idiom, to later moves and to the outputs.
  Value note(Value x) {
    if (x.rank() > 0 && element_count(lengths(x)) <= kMaxElements) values_.push_back(x);
    return x;
  }
  /// An idiom's constant, which is sometimes not the one that a rule expects.
  double roughly(double number) { return trial_.one_in(8) ? number * 1.25 : number; }

  /// Something that broadcasts to `x`.
  Value partner_of(Value x) {
    const Shape whole = lengths(x);
    if (const Value other = any_value(); lengths(other) == whole) return other;
    if (trial_.one_in(5)) return scalar_like(x, trial_.pick({0.0, 1.0, 0.5, -1.0}));
    Shape shape = whole;
    if (!trial_.one_in(4)) {
      const int64_t kept =
          trial_.pick({std::min<int64_t>(1, x.rank() - 1), x.rank() - 1, any_axis(x)});
      shape.assign(trial_.one_in(2) ? x.rank() : x.rank() - kept, 1);
      shape[kept + shape.size() - x.rank()] = whole[kept];
    }
    return trial_.one_in(3) ? input(shape) : trial_.weight(shape);
  }

  Value unary(Value x) {
    return apply(trial_.pick<ops::Unary>({ops::kRelu,
                                          ops::kRelu,
                                          {Kind::clip, -0.5F, 0.75F},
                                          {Kind::abs},
                                          {Kind::negate},
                                          {Kind::tanh},
                                          {Kind::sigmoid},
                                          {Kind::leaky_relu, 0.1F},
                                          {Kind::hard_swish},
                                          {Kind::sin},
                                          {Kind::elu, 1},
                                          {Kind::softplus}}),
                 x);
  }

  Value binary(Value x) {
    using enum BinaryKind;
    const BinaryKind kind = trial_.pick({add, add, add, subtract, multiply, multiply, min, max});
    const Value other = partner_of(x);
    return trial_.one_in(3) ? apply(kind, other, x) : apply(kind, x, other);
  }

  Value quotient(Value x) { return x / (apply(Kind::abs, partner_of(x)) + 1); }

  Value power(Value x) {
    return apply(BinaryKind::power, apply(Kind::tanh, x),
                 scalar_like(x, trial_.pick({1.0, 2.0, 3.0})));
  }

  Value choice(Value x) {
    const Value mask = input(lengths(partner_of(x)));
    return select(apply(BinaryKind::less, mask, scalar_like(x, 0)), x, partner_of(x));
  }

  Value detour(Value x) {
    return trial_.is_on_gpu() ? Value() : cast(cast(x, element::f64) * 0.5, element::f32);
  }

  Value activation(Value x) {
    if (trial_.one_in(2)) return x * note(apply(Kind::sigmoid, x));
    const Value gate = note(apply(Kind::erf, x * roughly(1 / std::numbers::sqrt2)) + roughly(1));
    return trial_.one_in(2) ? note(x * gate) * roughly(0.5) : note(x * roughly(0.5)) * gate;
  }

  Value normalization(Value x) {
    const Axes axes{trial_.one_in(5) ? any_axis(x) : x.rank() - 1};
    const Value centred = trial_.one_in(3) ? x : note(x - note(reduce(ReduceKind::mean, x, axes)));
    return centred /
           note(apply(Kind::sqrt, reduce(ReduceKind::mean, centred * centred, axes) + 0.1));
  }

  Value softmax(Value x) {
    const int64_t axis = any_axis(x);
    if (trial_.one_in(2)) return graph_.add(ops::Softmax{axis}, {x});
    const Value lowered = note(x - reduce(ReduceKind::max, x, {axis}));
    return lowered - apply(Kind::log, reduce(ReduceKind::sum, apply(Kind::exp, lowered), {axis}));
  }

  Value reduction(Value x) {
    Axes axes = trial_.permutation(x.rank());
    axes.resize(trial_.between(1, std::min<int64_t>(x.rank(), 2)));
    return reduce(trial_.pick({ReduceKind::mean, ReduceKind::mean, ReduceKind::max}), x, axes);
  }

  Value dense(Value x) {
    if (x.rank() < 2) return {};
    const int64_t depth = lengths(x).back(), columns = trial_.pick<int64_t>({1, 5, 16, 19, depth});
    const Value product =
        matmul(x, trial_.one_in(3) ? transpose(weights({columns, depth}, depth), {1, 0})
                                   : weights({depth, columns}, depth));
    return trial_.one_in(2) ? product : note(product) + trial_.weight({columns});
  }

  Value attention(Value x) {
    if (x.rank() < 2) return {};
    Axes swapped = all_axes(x.rank());
    std::swap(swapped.back(), swapped[x.rank() - 2]);
    const Value keys = transpose(apply(Kind::tanh, x), swapped);
    Value scores = note(matmul(x, keys) * (1.0 / static_cast<double>(lengths(x).back())));
    if (trial_.one_in(2)) scores = note(scores + partner_of(scores));
    if (trial_.one_in(3)) {
      const Value is_open =
          apply(BinaryKind::less, input(lengths(partner_of(scores))), scalar_like(x, 0.5));
      scores = select(is_open, scores, scalar_like(x, trial_.pick({-3e38, -1e4, -2.0})));
    }
    const int64_t axis = trial_.one_in(8) ? any_axis(x) : x.rank() - 1;
    return matmul(note(graph_.add(ops::Softmax{axis}, {scores})), x);
  }

  ops::Window window_for(Value x) {
    ops::Window window;
    const int64_t size = trial_.pick({1, 1, 2, 3, 3, 3});
    for (int64_t axis = 2; axis < x.rank(); ++axis) {
      const int64_t pad = lengths(x)[axis] < size ? size - 1 : trial_.pick<int64_t>({0, size / 2});
      window.axes.push_back({size, trial_.pick({1, 1, 2}), 1, pad, pad});
    }
    return window;
  }

  Value convolution(Value x) {
    if (x.rank() < 3) return {};
    const int64_t channels = lengths(x)[1];
    const int64_t groups = trial_.pick<int64_t>({1, 1, channels, channels % 2 == 0 ? 2 : 1});
    const ops::Conv conv{window_for(x), groups};
    Shape shape{groups > 1 || trial_.one_in(2) ? channels : trial_.pick({3, 8, 16}),
                channels / groups};
    for (const ops::WindowAxis& axis : conv.window.axes) shape.push_back(axis.size);
    Values inputs{x, weights(shape, element_count(shape) / shape[0])};
    if (trial_.one_in(2)) inputs.push_back(trial_.weight({shape[0]}));
    return graph_.add(conv, inputs);
  }

  Value pool(Value x) {
    using enum ops::Pool::Kind;
    if (x.rank() < 3) return {};
    return graph_.add(ops::Pool{trial_.pick({max, average, average_with_padding}), window_for(x)},
                      {x});
  }

  Value pad(Value x) {
    using enum ops::Pad::Mode;
    Shape pads(2 * x.rank());
    for (int64_t axis = trial_.one_in(4) ? 0 : 2; axis < x.rank(); ++axis) {
      pads[axis] = trial_.between(0, 1);
      pads[x.rank() + axis] = trial_.between(0, 2);
    }
    return graph_.add(ops::Pad{trial_.pick({constant, constant, edge, wrap})},
                      {x, integers(graph_, pads), scalar_like(x, trial_.pick({0.0, 0.0, 1.0}))});
  }

  Value transposition(Value x) { return transpose(x, trial_.permutation(x.rank())); }

  Value reshaping(Value x) {
    const int64_t axis = any_axis(x);
    if (x.rank() < 5 && trial_.one_in(3)) return unsqueeze(x, {axis});
    Values shape{lengths_of(x, 0, axis), integers(graph_, {-1})};
    const bool splits = x.rank() < 5 && lengths(x)[axis] % 2 == 0;
    if (splits) shape.push_back(integers(graph_, {2}));
    shape.push_back(lengths_of(x, axis + (splits ? 1 : 2), x.rank()));
    return reshape(x, concat(shape, 0));
  }

  Value slicing(Value x) {
    const int64_t axis = any_axis(x), length = lengths(x)[axis], step = trial_.pick({1, 1, 2, -1});
    const int64_t start = trial_.between(-length, length - 1), end = step * (int64_t{1} << 40);
    return graph_.add(ops::Slice{{axis}}, {x, integers(graph_, {start}), integers(graph_, {end}),
                                           integers(graph_, {step})});
  }

  Value expansion(Value x) {
    Shape shape = lengths(x);
    std::ranges::replace(shape, 1, 3);
    return expand(x, integers(graph_, shape));
  }

  Value concatenation(Value x) {
    const Value other = any_value();
    return concat({x, lengths(other) == lengths(x) ? other : note(unary(x))}, any_axis(x));
  }

  Value gathering(Value x) {
    const int64_t axis = any_axis(x), length = lengths(x)[axis];
    Shape indices(trial_.between(1, 4));
    for (int64_t& index : indices) index = trial_.between(-length, length - 1);
    return graph_.add(ops::Gather{axis}, {x, integers(graph_, indices)});
  }

  using Self = RandomGraph;
  static constexpr std::array kMoves{
      &Self::unary,       &Self::unary,       &Self::binary,      &Self::binary,
      &Self::binary,      &Self::binary,      &Self::quotient,    &Self::power,
      &Self::choice,      &Self::detour,      &Self::activation,  &Self::normalization,
      &Self::softmax,     &Self::reduction,   &Self::dense,       &Self::dense,
      &Self::attention,   &Self::convolution, &Self::convolution, &Self::convolution,
      &Self::convolution, &Self::pool,        &Self::pad,         &Self::transposition,
      &Self::reshaping,   &Self::slicing,     &Self::expansion,   &Self::concatenation,
      &Self::gathering};

  Trial& trial_;
  Graph& graph_;
  Values values_;
};

TEST(RandomGraphs, KeepTheirResults) {
  Names kernels;
  for_each_seed(2000, [&](Trial& trial) {
    const Values outputs = RandomGraph(trial).grow(trial.between(2, 14));
    kernels.merge(trial.check(outputs, 1e-5, 1));
  });
  if (!runs_every_seed()) return;
  for (const char* kernel :
       {"attention", "chain", "depthwise", "direct", "layer_norm", "product"}) {
    EXPECT_TRUE(kernels.contains(kernel)) << "no graph reached " << kernel;
  }
}

// Each graph brings new kernels to compile, so FERRULE_GPU_GRAPHS is there for longer runs.
TEST(GpuRandomGraphs, KeepTheirResults) {
  const char* wanted = std::getenv("FERRULE_GPU_GRAPHS");
  for_each_gpu_seed(wanted == nullptr ? 15 : std::stoi(wanted), [&](Trial& trial) {
    trial.check(RandomGraph(trial).grow(trial.between(2, 14)), 1e-5, 1);
  });
}

TEST(RandomGraphs, KeepTheirResultsWithRandomAffinities) {
  const Core core;
  add_test_devices(core, "GPU", 2);
  int64_t most_parts = 0;
  for_each_seed(300, [&](Trial& trial) {
    const Values outputs = RandomGraph(trial).grow(trial.between(2, 14));
    most_parts = std::max(most_parts, check_cut(trial, outputs, core, {"GPU.0", "GPU.1", "CPU"}));
  });
  EXPECT_GT(most_parts, 10);
}

TEST(GpuRandomGraphs, KeepTheirResultsWithRandomAffinities) {
  setenv("FERRULE_OPENCL_DEVICES", "all", 1);
  const Core core;
  const char* wanted = std::getenv("FERRULE_GPU_GRAPHS");
  for_each_gpu_seed(wanted == nullptr ? 2 : std::stoi(wanted), [&](Trial& trial) {
    check_cut(trial, RandomGraph(trial).grow(trial.between(2, 14)), core, {"GPU", "CPU"});
  });
}

// These work across the first axis as readily as along any other.
TEST(RandomGraphs, GiveEachRequestOfABatchItsOwnResults) {
  const Core core;
  for_each_seed(500, [&](Trial& trial) {
    check_batched(trial, RandomGraph(trial).grow(trial.between(2, 14)), core);
  });
}

}  // namespace
}  // namespace ferrule::testing
