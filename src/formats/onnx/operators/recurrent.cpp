#include "formats/onnx/operators/recurrent.hpp"

#include <algorithm>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/expected_tensor.hpp"
#include "ops/recurrence.hpp"

namespace ferrule::onnx {
namespace {

using ops::Recurrence;
using Activation = Recurrence::Activation;
using Cell = Recurrence::Cell;

struct NamedActivation {
  std::string_view name;
  Activation defaults;
  int parameter_count = 0;
};

constexpr NamedActivation kActivations[] = {
    {"Affine", {Activation::Kind::affine, 1, 0}, 2},
    {"Elu", {Activation::Kind::elu, 1}, 1},
    {"HardSigmoid", {Activation::Kind::hard_sigmoid, 0.2F, 0.5F}, 2},
    {"LeakyRelu", {Activation::Kind::leaky_relu, 0.01F}, 1},
    {"Relu", {Activation::Kind::relu}},
    {"ScaledTanh", {Activation::Kind::scaled_tanh, 1, 1}, 2},
    {"Sigmoid", {Activation::Kind::sigmoid}},
    {"Softplus", {Activation::Kind::softplus}},
    {"Softsign", {Activation::Kind::softsign}},
    {"Tanh", {Activation::Kind::tanh}},
    {"ThresholdedRelu", {Activation::Kind::thresholded_relu, 1}, 1},
};

// Exporters differ in their capitals.
const NamedActivation& activation_named(std::string_view name) {
  const auto fold = [](unsigned char letter) { return std::tolower(letter); };
  for (const NamedActivation& known : kActivations) {
    if (std::ranges::equal(known.name, name, {}, fold, fold)) return known;
  }
  fail("the activation '{}' is not supported", name);
}

// Each activation takes the next alpha and beta only if it has a use for them.
std::vector<Activation> read_activations(NodeContext& node) {
  const Reals alphas = node.list<Reals>("activation_alpha");
  const Reals betas = node.list<Reals>("activation_beta");
  auto alpha = alphas.begin(), beta = betas.begin();
  std::vector<Activation> activations;
  for (const std::string& name : node.list<Strings>("activations")) {
    const NamedActivation& known = activation_named(name);
    Activation& activation = activations.emplace_back(known.defaults);
    if (known.parameter_count > 0 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (known.parameter_count > 1 && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

Recurrence read_recurrence(NodeContext& node, Cell cell) {
  Recurrence op{cell, {}, node.real("clip", ops::kInfinity)};
  require(op.clip > 0, "clip must be positive, not {}", op.clip);
  const auto reversals = node.choice<std::vector<bool>>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});

  const size_t each = cell == Cell::rnn ? 1 : op.state_count() + 1;
  const std::vector<Activation> given = read_activations(node);
  // The specification's default for an RNN names two, however many directions there are.
  const bool has_spare = cell == Cell::rnn && given.size() == 2;
  require(given.empty() || given.size() == each * reversals.size() || has_spare,
          "expected {} activations, found {}", each * reversals.size(), given.size());
  for (size_t direction = 0; direction < reversals.size(); ++direction) {
    std::vector<Activation> own(each, {Activation::Kind::tanh});
    if (cell != Cell::rnn) own.front() = {Activation::Kind::sigmoid};
    if (!given.empty()) {
      std::ranges::copy(std::span(given).subspan(direction * each, each), own.begin());
    }
    op.directions.push_back({reversals[direction], std::move(own)});
  }
  return op;
}

Value swap_first_axes(Value x) {
  require(x.rank() == 3, "expected three axes, found {}", x.shape());
  return transpose(x, {1, 0, 2});
}

// The two halves of input 3 as one, and then the part that has to stay apart, if there is one.
std::pair<Value, Value> read_biases(NodeContext& node, const Recurrence& op, Value weights) {
  const int64_t directions = std::ssize(op.directions), units = weights.shape()[1].value();
  const int64_t width = op.gate_count() * units;
  Value both = node.optional_input(3);
  if (!both) {
    both = expand(scalar_like(weights, 0), integers(node.graph(), {directions, 2 * width}));
  }
  ops::require_tensor(both.info(), weights.type(), to_dims({directions, 2 * width}), "the bias");
  both = reshape(both, Shape{directions, 2 * width});
  const Value of_input = slice(both, 1, 0, width);
  if (op.cell != Cell::gru_linear_before_reset) {
    return {of_input + slice(both, 1, width, 2 * width), {}};
  }

  const Value of_gates =
      slice(of_input, 1, 0, 2 * units) + slice(both, 1, width, width + 2 * units);
  return {concat({of_gates, slice(of_input, 1, 2 * units, width)}, 1),
          slice(both, 1, width + 2 * units, 2 * width)};
}

Values finish(NodeContext& node, Cell cell, Value projection, Value weights, bool batch_first) {
  const Recurrence op = read_recurrence(node, cell);
  require(weights.rank() == 3, "the recurrent weights {} must have three axes", weights.shape());
  const int64_t directions = std::ssize(op.directions), gates = op.gate_count();
  const int64_t units = weights.shape()[1].value(), declared = node.integer("hidden_size", units);
  require(declared == units && to_shape(weights.shape()) == Shape{directions, units, gates * units},
          "recurrent weights of {} do not suit {} directions with a hidden_size of {}",
          weights.shape(), directions, declared);
  const auto [bias, reset_bias] = read_biases(node, op, weights);
  const Value batch = length_of(projection, 1), lengths = node.optional_input(4);

  Values inputs{projection + reshape(bias, Shape{directions * gates * units}),
                transpose(reshape(weights, Shape{directions, units, gates, units}), {0, 2, 1, 3}),
                lengths ? cast(lengths, element::i64) : expand(length_of(projection, 0), batch)};
  const Value state_shape =
      concat({integers(node.graph(), {directions}), batch, integers(node.graph(), {units})}, 0);
  for (size_t i = 0; i < op.state_count(); ++i) {
    const Value given = node.optional_input(5 + i);
    inputs.push_back(!given        ? expand(scalar_like(weights, 0), state_shape)
                     : batch_first ? swap_first_axes(given)
                                   : given);
  }
  if (const Value extra = op.is_lstm() ? node.optional_input(7) : reset_bias) {
    inputs.push_back(extra);
  }

  Values results = node.graph().add_node(op, inputs);
  if (batch_first) {
    results[0] = transpose(results[0], {2, 0, 1, 3});
    std::transform(results.begin() + 1, results.end(), results.begin() + 1, swap_first_axes);
  }
  return results;
}

Values lower_layer(NodeContext& node, Cell cell) {
  const bool batch_first = node.flag("layout");
  const Value x = node.input(0), w = node.input(1), r = node.input(2);
  require(x.rank() == 3 && w.rank() == 3 && r.rank() == 3,
          "X, W and R must have three axes, but are {}, {} and {}", x.shape(), w.shape(),
          r.shape());
  const Value projection =
      matmul(batch_first ? swap_first_axes(x) : x, transpose(merge_axes(w, 0, 2), {1, 0}));
  return finish(node, cell, projection, transpose(r, {0, 2, 1}), batch_first);
}

Cell lstm_cell(NodeContext& node) {
  return node.flag("input_forget") ? Cell::lstm_with_coupled_gates : Cell::lstm;
}

Values lower_rnn(NodeContext& node) { return lower_layer(node, Cell::rnn); }
Values lower_lstm(NodeContext& node) { return lower_layer(node, lstm_cell(node)); }
Values lower_gru(NodeContext& node) {
  return lower_layer(node,
                     node.flag("linear_before_reset") ? Cell::gru_linear_before_reset : Cell::gru);
}

constexpr Lowering kRecurrentTable[] = {
    {"GRU", lower_gru, Halves::widened_throughout},
    {"LSTM", lower_lstm, Halves::widened_throughout},
    {"RNN", lower_rnn, Halves::widened_throughout},
};

}  // namespace

Values finish_lstm(NodeContext& node, Value projection, Value weights) {
  return finish(node, lstm_cell(node), projection, weights, /*batch_first=*/false);
}

extern constexpr Family kRecurrentOperators = kRecurrentTable;

}  // namespace ferrule::onnx
