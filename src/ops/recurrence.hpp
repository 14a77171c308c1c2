#pragma once

#include "ops/elementwise.hpp"

namespace ferrule::ops {

/// The part of a recurrent layer that has to go step by step. Gates are in ONNX's order.
///
/// Inputs:
/// - what the data and the biases add to the gates, as [steps, batch, directions * gates * units];
/// - the weights from unit to unit, as [directions, gates, from, to];
/// - the length of each sequence, as i64;
/// - each state at the start, as [directions, batch, units]: the output, and an LSTM's memory;
/// - for `gru_linear_before_reset`, the bias that is reset too, as [directions, units];
/// - for an LSTM, perhaps its peepholes, as [directions, 3 * units].
///
/// Outputs: [steps, directions, batch, units], with zeros past a sequence's length; then each state
/// at the end. A sequence of length 0 has no last state, and gives zeros.
struct Recurrence {
  static constexpr std::string_view name = "Recurrence";
  enum Input : uint8_t { kProjection, kWeights, kLengths, kFirstState };
  enum class Cell : uint8_t { rnn, gru, gru_linear_before_reset, lstm, lstm_with_coupled_gates };

  struct Activation {
    enum class Kind : uint8_t {
      sigmoid,
      tanh,
      relu,
      affine,
      leaky_relu,
      thresholded_relu,
      scaled_tanh,
      hard_sigmoid,
      elu,
      softsign,
      softplus,
    };
    Kind kind;
    float alpha = 0;
    float beta = 0;

    double operator()(double x) const;
    bool operator==(const Activation&) const = default;
  };

  struct Direction {
    bool is_reversed;
    /// Of the gates, of the candidate, and of an LSTM's memory. An RNN has only one.
    std::vector<Activation> activations;

    /// The position that a sequence of this length has reached at this step.
    int64_t position(int64_t step, int64_t length) const {
      return is_reversed ? length - 1 - step : step;
    }
    bool operator==(const Direction&) const = default;
  };

  Cell cell;
  std::vector<Direction> directions;
  /// Bounds the gates and the candidate on both sides, before their activations.
  float clip = kInfinity;

  bool is_lstm() const { return cell >= Cell::lstm; }
  int64_t gate_count() const { return cell == Cell::rnn ? 1 : is_lstm() ? 4 : 3; }
  size_t state_count() const { return is_lstm() ? 2 : 1; }
  /// The position of the bias or the peepholes among the inputs.
  size_t extra_input() const { return kFirstState + state_count(); }
  static void check_lengths(std::span<const int64_t> lengths, int64_t steps);

  std::vector<ValueInfo> infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  int64_t flops(Inputs inputs, const Shape& output) const;
  bool operator==(const Recurrence&) const = default;
};

}  // namespace ferrule::ops
