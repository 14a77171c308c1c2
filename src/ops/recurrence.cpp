#include "ops/recurrence.hpp"

#include <algorithm>
#include <cmath>

#include "base/checkpoints.hpp"
#include "base/dispatch.hpp"
#include "ops/checks.hpp"
#include "ops/expected_tensor.hpp"
#include "ops/flops.hpp"

namespace ferrule::ops {
namespace {

using Vector = std::vector<double>;

/// One sequence on its way in one direction.
template <class T>
struct Walker {
  const Recurrence& op;
  std::span<const Recurrence::Activation> activations;
  int64_t units;
  const T* weights;
  const T* extra;
  std::array<Vector, 2> states;

  void advance(const T* projection) {
    throw_if_interrupted();
    if (op.is_lstm()) return advance_lstm(projection);
    if (op.cell != Recurrence::Cell::rnn) return advance_gru(projection);
    states[0] = gate(0, projection);
    for (double& x : states[0]) x = activate(0, x);
  }

  void advance_gru(const T* projection) {
    const bool resets_first = op.cell == Recurrence::Cell::gru;
    Vector& output = states[0];
    const Vector update = gate(0, projection), reset = gate(1, projection);
    Vector source = output;
    for (int64_t i = 0; resets_first && i < units; ++i) source[i] *= activate(0, reset[i]);
    const Vector recalled = weighted(2, source);
    for (int64_t i = 0; i < units; ++i) {
      const double term =
          resets_first ? recalled[i] : activate(0, reset[i]) * (recalled[i] + extra[i]);
      const double kept = activate(0, update[i]);
      output[i] = (1 - kept) * activate(1, projection[2 * units + i] + term) + kept * output[i];
    }
  }

  void advance_lstm(const T* projection) {
    const std::array gates{gate(0, projection), gate(1, projection), gate(2, projection),
                           gate(3, projection)};
    for (int64_t i = 0; i < units; ++i) {
      double& memory = states[1][i];
      const auto opening = [&](int64_t index) {
        return activate(0, gates[index][i] + (extra ? extra[index * units + i] * memory : 0));
      };
      const double admitted = opening(0);
      const double kept = op.cell == Recurrence::Cell::lstm ? opening(2) : 1 - admitted;
      memory = kept * memory + admitted * activate(1, gates[3][i]);
      states[0][i] = opening(1) * activations[2](memory);
    }
  }

  double activate(size_t index, double x) const {
    return activations[index](std::clamp<double>(x, -op.clip, op.clip));
  }

  Vector weighted(int64_t index, const Vector& source) const {
    Vector sums(units);
    for (int64_t from = 0; from < units; ++from) {
      const T* row = weights + (index * units + from) * units;
      for (int64_t to = 0; to < units; ++to) sums[to] += source[from] * row[to];
    }
    return sums;
  }

  Vector gate(int64_t index, const T* projection) const {
    Vector sums = weighted(index, states[0]);
    for (int64_t i = 0; i < units; ++i) sums[i] += projection[index * units + i];
    return sums;
  }
};

template <class T>
void walk(const Recurrence& op, Arrays inputs, Arrays outputs, int64_t direction, int64_t row) {
  const int64_t directions = outputs[0].shape[1], batch = outputs[0].shape[2];
  const int64_t units = outputs[0].shape[3], width = op.gate_count() * units;
  const int64_t length = inputs[Recurrence::kLengths].data<int64_t>()[row];
  const int64_t state_offset = (direction * batch + row) * units;
  const auto own_part = [&](size_t index) {
    if (index >= inputs.size()) return static_cast<T*>(nullptr);
    return inputs[index].data<T>() + direction * inputs[index].size(1, inputs[index].rank());
  };
  Walker<T> walker{op, op.directions[direction].activations, units, own_part(Recurrence::kWeights),
                   own_part(op.extra_input())};
  for (size_t i = 0; i < op.state_count(); ++i) {
    const T* start = inputs[Recurrence::kFirstState + i].data<T>() + state_offset;
    walker.states[i].assign(start, start + units);
  }
  for (int64_t step = 0; step < length; ++step) {
    const int64_t position = op.directions[direction].position(step, length);
    walker.advance(inputs[Recurrence::kProjection].data<T>() +
                   ((position * batch + row) * directions + direction) * width);
    std::ranges::copy(walker.states[0],
                      outputs[0].data<T>() + position * outputs[1].size() + state_offset);
  }
  for (size_t i = 0; length > 0 && i < op.state_count(); ++i) {
    std::ranges::copy(walker.states[i], outputs[1 + i].data<T>() + state_offset);
  }
}

}  // namespace

double Recurrence::Activation::operator()(double x) const {
  switch (kind) {
    case Kind::sigmoid: return 1 / (1 + std::exp(-x));
    case Kind::tanh: return std::tanh(x);
    case Kind::relu: return x < 0 ? 0 : x;
    case Kind::affine: return alpha * x + beta;
    case Kind::leaky_relu: return x < 0 ? alpha * x : x;
    case Kind::thresholded_relu: return x <= alpha ? 0 : x;
    case Kind::scaled_tanh: return alpha * std::tanh(beta * x);
    case Kind::hard_sigmoid: return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::elu: return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::softsign: return x / (1 + std::abs(x));
    case Kind::softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  }
  fail("unknown activation");
}

void Recurrence::check_lengths(std::span<const int64_t> lengths, int64_t steps) {
  for (const int64_t length : lengths) {
    require(length >= 0 && length <= steps, "expected sequence lengths from 0 to {}, found {}",
            steps, length);
  }
}

std::vector<ValueInfo> Recurrence::infer(Inputs inputs) const {
  const ValueInfo& projection = inputs[kProjection];
  require(projection.rank() == 3 && inputs[kWeights].rank() == 4,
          "the input {} and the weights {} must have ranks 3 and 4", projection.shape,
          inputs[kWeights].shape);
  const element::Type type = require_real(projection.type);
  const Dim count = std::ssize(directions), batch = projection.shape[1];
  const Dim units = inputs[kWeights].shape.back();
  const ValueInfo state{type, {count, batch, units}};

  require_tensor(projection, type, {projection.shape[0], batch, count * gate_count() * units},
                 "the weighted input");
  require_tensor(inputs[kWeights], type, {count, gate_count(), units, units}, "the weights");
  require_tensor(inputs[kLengths], element::i64, {batch}, "the sequence lengths");
  std::vector<ValueInfo> outputs{{type, {projection.shape[0], count, batch, units}}};
  for (size_t i = kFirstState; i < extra_input(); ++i) {
    require_tensor(inputs[i], type, state.shape, "an initial state");
    outputs.push_back(state);
  }
  if (inputs.size() > extra_input()) {
    require_tensor(inputs[extra_input()], type, {count, units * (is_lstm() ? 3 : 1)},
                   is_lstm() ? "the peepholes" : "the bias");
  }
  return outputs;
}

void Recurrence::evaluate(Arrays inputs, Arrays outputs) const {
  const std::span lengths(inputs[kLengths].data<int64_t>(), inputs[kLengths].size());
  check_lengths(lengths, outputs[0].shape[0]);
  visit_real(outputs[0].type, [&]<class T> {
    for (const Array& output : outputs) std::fill_n(output.data<T>(), output.size(), 0);
    for (int64_t direction = 0; direction < std::ssize(directions); ++direction) {
      for (int64_t row = 0; row < std::ssize(lengths); ++row) {
        walk<T>(*this, inputs, outputs, direction, row);
      }
    }
  });
}

int64_t Recurrence::flops(Inputs /*inputs*/, const Shape& output) const {
  return flops_of_sums(element_count(output), gate_count() * output.back());
}

}  // namespace ferrule::ops
