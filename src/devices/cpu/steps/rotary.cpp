// Rotary embedding as one step. Exporters slice, negate and join the features in many ways, so
// those nodes are not matched but run: on the features' numbers, which shows what they do.
#include "devices/cpu/steps/rotary.hpp"

#include <numeric>

#include "base/strided_loop.hpp"
#include "devices/cpu/kernels/decoder.hpp"
#include "ops/formula.hpp"
#include "ops/views.hpp"
#include "passes/unit_axes.hpp"

namespace ferrule::cpu {
namespace {

// A longer row is no head, and a longer path no way to pair its features.
constexpr int64_t kMostTurnedFeatures = 1024;
constexpr int kMostRearrangements = 8;

/// Inputs: the heads, the cosines and the sines, which broadcast. As `Rotation` says.
struct Rotary {
  static constexpr std::string_view name = "RotaryEmbedding";
  Pairing pairing;

  ValueInfo infer(Inputs inputs) const { return Chain().infer(inputs); }
  bool operator==(const Rotary&) const = default;
};

bool is_binary(Value value, ops::Binary::Kind kind) { return value.node().op == ops::Binary{kind}; }

bool rearranges(Value value) {
  return value.is<ops::Reshape, ops::Slice, ops::Concat>() ||
         value.node().op == ops::Unary{ops::Unary::Kind::negate};
}

/// Follows the last axis of `x` into the values that only rearrange and negate it, row by row.
class FeatureTracer {
 public:
  explicit FeatureTracer(Value x) : x_(x), leading_(x.rank() - 1) {
    if (leading_ < 0 || !x.shape().back().is_constant()) return;
    const int64_t count = x.shape().back().value();
    if (count == 0 || count % 2 != 0 || count > kMostTurnedFeatures) return;
    numbers_.resize(count);
    std::iota(numbers_.begin(), numbers_.end(), 1);
  }

  /// How `partners` pairs the features, if that is what it does.
  std::optional<Pairing> pairing_of(Value partners) {
    const std::vector<float> found = numbers_in(partners);
    if (found.empty()) return std::nullopt;
    for (const size_t distance : {numbers_.size() / 2, size_t{1}}) {
      const Pairing pairing{distance == 1, std::copysign(1.0F, found[0]),
                            std::copysign(1.0F, found[distance])};
      std::vector<float> wanted(found.size());
      for (size_t i = 0; i < wanted.size(); ++i) {
        wanted[i] = i / distance % 2 == 0 ? numbers_[i + distance] * pairing.first_sign
                                          : numbers_[i - distance] * pairing.second_sign;
      }
      if (found == wanted) return pairing;
    }
    return std::nullopt;
  }

  bool is_unchanged(Value value) { return !numbers_.empty() && numbers_in(value) == numbers_; }

 private:
  std::vector<float> numbers_in(Value value) {
    if (numbers_.empty() || value.shape() != x_.shape()) return {};
    const Value row = replay(value, kMostRearrangements);
    return row ? to_vector<float>(row.constant()) : std::vector<float>();
  }

  // What `value` is if `x` is one row of numbers; none if it has any other source, or mixes rows.
  Value replay(Value value, int steps_left) {
    if (value.rank() <= leading_ || steps_left < 0) return {};
    Dims row = value.shape();
    if (!std::equal(row.begin(), row.begin() + leading_, x_.shape().begin())) return {};
    std::fill_n(row.begin(), leading_, 1);
    if (!is_static(row)) return {};
    if (value == x_) return rows_.add_constant(make_tensor(to_shape(row), numbers_));
    if (!rearranges(value)) return {};
    const auto* slice = value.op<ops::Slice>();
    const auto* concat = value.op<ops::Concat>();
    if ((concat != nullptr && concat->axis < leading_) ||
        (slice != nullptr &&
         std::ranges::any_of(slice->axes, [&](int64_t axis) { return axis < leading_; }))) {
      return {};
    }
    Values inputs;
    for (const Value input : value.node().inputs) {
      if (value.node().op.role(inputs.size()) != Role::sizing) {
        inputs.push_back(replay(input, steps_left - 1));
      } else if (slice != nullptr) {
        inputs.push_back(input.constant() ? rows_.add_constant(input.constant()) : Value());
      } else {
        return reshape(inputs.front(), to_shape(row));
      }
      if (!inputs.back()) return {};
    }
    return rows_.add(value.node().op, inputs);
  }

  Value x_;
  int64_t leading_;
  std::vector<float> numbers_;
  Graph rows_;  // all of it folds
};

/// features * angles, as one of the two terms of a sum.
struct AngleTerm {
  Value features;
  Value angles;
};

// Calls `body(own, partner)` for each way to read the sum as two products, until one gives a
// result. A term that is subtracted is the partner's.
Value for_each_reading(Value sum, const std::function<Value(AngleTerm, AngleTerm)>& body) {
  using enum ops::Binary::Kind;
  const bool adds = is_binary(sum, add);
  if (!adds && !is_binary(sum, subtract)) return {};
  if (!is_binary(sum.input(0), multiply) || !is_binary(sum.input(1), multiply)) return {};
  const auto term = [&](size_t side, size_t factor) {
    return AngleTerm{sum.input(side).input(factor), sum.input(side).input(1 - factor)};
  };
  for (size_t reading = 0; reading < (adds ? 8 : 4); ++reading) {
    const size_t side = reading / 4;
    if (const Value result = body(term(side, reading % 2), term(1 - side, reading / 2 % 2))) {
      return result;
    }
  }
  return {};
}

Pairing signed_by(Pairing pairing, Value first_sum, Value second_sum) {
  if (is_binary(first_sum, ops::Binary::Kind::subtract)) pairing.first_sign *= -1;
  if (is_binary(second_sum, ops::Binary::Kind::subtract)) pairing.second_sign *= -1;
  return pairing;
}

// x * cos + partners(x) * sin
Value fuse_whole_rows(Value root) {
  return for_each_reading(root, [&](AngleTerm own, AngleTerm other) {
    if (!rearranges(other.features)) return Value();
    const std::optional<Pairing> pairing = FeatureTracer(own.features).pairing_of(other.features);
    if (!pairing) return Value();
    return root.graph().add(Rotary{signed_by(*pairing, root, root)},
                            {own.features, own.angles, other.angles});
  });
}

// Of a * cos - b * sin and b * cos + a * sin, side by side or interleaved.
Value fuse_joined_halves(Value root) {
  const bool interleaves = root.is<ops::Reshape>();
  const Value joined = interleaves ? root.input(0) : root;
  if (joined.node().op != ops::Concat{joined.rank() - 1} || joined.node().inputs.size() != 2 ||
      joined.rank() != root.rank() + (interleaves ? 1 : 0)) {
    return {};
  }
  std::array<Value, 2> sums{joined.input(0), joined.input(1)};
  for (Value& sum : sums) {
    if (interleaves) sum = without_unit_axis(sum, sum.rank() - 1);
    if (!sum) return {};
  }
  const auto join = [&](Value first, Value second) {
    const int64_t rank = first.rank();
    if (!interleaves) return concat({first, second}, rank - 1);
    const Value length = lengths_of(first, rank - 1, rank) * 2;
    return reshape(concat({unsqueeze(first, {rank}), unsqueeze(second, {rank})}, rank),
                   concat({lengths_of(first, 0, rank - 1), length}, 0));
  };
  return for_each_reading(sums[0], [&](AngleTerm a, AngleTerm a_partner) {
    return for_each_reading(sums[1], [&](AngleTerm b, AngleTerm b_partner) {
      const Dims& half = a.features.shape();
      if (a.features != b_partner.features || b.features != a_partner.features ||
          a.angles != b.angles || a_partner.angles != b_partner.angles ||
          b.features.shape() != half || a.features.rank() != root.rank()) {
        return Value();
      }
      for (const Value angles : {a.angles, a_partner.angles}) {
        if (angles.rank() == 0 || angles.shape().back() != half.back()) return Value();
      }
      const Value rejoined = join(a.features, b.features);
      for (Value x = a.features; rearranges(x);) {
        x = x.input(0);
        if (!FeatureTracer(x).is_unchanged(rejoined)) continue;
        const Value turned = root.graph().add(
            Rotary{signed_by({interleaves, 1, 1}, sums[0], sums[1])},
            {x, join(a.angles, a.angles), join(a_partner.angles, a_partner.angles)});
        return interleaves ? root.graph().add(root.node().op, {turned, root.input(1)}) : turned;
      }
      return Value();
    });
  });
}

}  // namespace

Value recognize_rotary(Value root, const Uses& /*uses*/) {
  if (root.type() != element::f32) return {};
  const Value fused = fuse_whole_rows(root);
  return fused ? fused : fuse_joined_halves(root);
}

std::vector<Operand> plan_rotary(const Planning& planning, const NodeTask& node) {
  const auto* op = node.op.as<Rotary>();
  if (op == nullptr) return {};
  const Shape shape = node.output_shape();
  const int64_t last = std::ssize(shape) - 1, features = shape.back();
  const Axes order = ending_with(last, node.inputs[0].view.broadcast(shape).order());
  std::vector<Operand> operands;
  for (const Operand& input : node.inputs) {
    Shape own = input.shape().empty() ? Shape{1} : input.shape();
    own.back() = features;
    operands.push_back(
        planning.with_innermost(input.with(input.view.broadcast(own)), std::ssize(own) - 1));
  }
  operands.push_back(planning.allocate(View::dense(shape, order)));
  SmallVector<View, 4> views;
  for (const Operand& operand : operands) {
    views.push_back(operand.view.broadcast(shape).transposed(order).axes(0, last));
  }
  const StridedLoop rows(views);
  const int64_t tasks = planning.tasks_for(Hardware::cycles_to_stream(2 * rows.size() * features));
  const auto run = [=, pairing = op->pairing,
                    kernels = &planning.hardware.kernels->decoder()](const Frame& frame) {
    frame.team.for_each(tasks, [&](int64_t task, int /*thread*/) {
      rows.for_each_run(even_part(rows.size(), tasks, task), [&](const auto& at, int64_t count) {
        const auto operand = [&](size_t i) {
          return Target{frame.data(i) + at[i], rows.steps()[i]};
        };
        kernels->rotate(
            {pairing, operand(0), operand(1), operand(2), operand(3), {count, features}});
      });
    });
  };
  planning.steps.add_step("rotary", operands, run);
  return {operands.back()};
}

}  // namespace ferrule::cpu
