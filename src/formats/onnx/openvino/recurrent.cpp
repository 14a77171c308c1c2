#include "formats/onnx/openvino/operands.hpp"

namespace ferrule::onnx::openvino {
namespace {

struct CellKind {
  const char* in_onnx;
  size_t state_count;
};

constexpr CellKind kRnn{"RNN", 1}, kGru{"GRU", 1}, kLstm{"LSTM", 2};

// Axis 1 has the gates, with these numbers in ONNX's order.
Value reorder_gates(Value x, const Integers& order) {
  const int64_t units = x.shape()[1].value() / std::ssize(order);
  Values gates;
  for (const int64_t gate : order) gates.push_back(slice(x, 1, gate * units, (gate + 1) * units));
  return concat(gates, 1);
}

// ONNX has a second bias for each gate. The IR has one only for the last gate of a GRU that is
// linear before its reset.
Value with_recurrent_biases(Value biases, int64_t width) {
  const int64_t given = biases.shape()[1].value();
  require(given >= width && given <= 2 * width, "the biases cannot be {}", biases.shape());
  const Value zeros = filled_like(slice(biases, 1, 0, 2 * width - given), 0);
  return concat({slice(biases, 1, 0, width), zeros, slice(biases, 1, width, given)}, 1);
}

// `inputs` are those of a sequence: the data, the states, the lengths, W, R and the biases.
Values run_sequence(NodeContext& node, const CellKind& kind, Values inputs) {
  const size_t states = kind.state_count;
  inputs.resize(states + 5);
  const std::span weights = std::span(inputs).last(3);
  require(weights[0] && weights[1] && weights[0].rank() == 3 && weights[1].rank() == 3 &&
              weights[0].shape()[0].value() <= 2,
          "the weights are missing or misshapen");
  if (weights[2]) require(weights[2].rank() == 2, "the biases cannot be {}", weights[2].shape());
  if (states == 2) {
    const std::string format = node.find<std::string>("weights_format").value_or("fico");
    require(std::ranges::is_permutation(format, std::string_view("iofc")),
            "weights_format cannot be '{}'", format);
    Integers order;
    for (const char gate : std::string_view("iofc"))
      order.push_back(static_cast<int64_t>(format.find(gate)));
    for (Value& weight : weights) weight = weight ? reorder_gates(weight, order) : weight;
  }
  if (weights[2]) weights[2] = with_recurrent_biases(weights[2], weights[0].shape()[1].value());

  Strings activations;
  for (int64_t i = 0; i < weights[0].shape()[0].value(); ++i) {
    std::ranges::copy(node.list<Strings>("activations"), std::back_inserter(activations));
  }
  Delegate layer(kind.in_onnx);
  layer.with<int64_t>(node, {"hidden_size", "linear_before_reset", "input_forget"})
      .with<std::string>(node, {"direction"})
      .set("activations", activations)
      .set("layout", 1);
  if (node.real("clip", 0) > 0) layer.with<float>(node, {"clip"});
  Values in_onnx{inputs[0], weights[0], weights[1], weights[2], inputs[states + 1]};
  in_onnx.insert(in_onnx.end(), inputs.begin() + 1, inputs.begin() + 1 + states);
  return layer.lower(in_onnx, 1 + states);
}

template <const CellKind& Kind>
Values sequence(NodeContext& node) {
  Values results = run_sequence(node, Kind, node.inputs());
  results[0] = transpose(results[0], {0, 2, 1, 3});
  return results;
}

// A sequence of one step in one direction.
template <const CellKind& Kind>
Values cell(NodeContext& node) {
  Values inputs = node.inputs();
  const size_t first_weight = 1 + Kind.state_count, most = first_weight + 3;
  require(inputs.size() > first_weight, "the weights are missing");
  const auto is_zero = [](Value x) {
    return std::ranges::count(to_vector<float>(constant_of(x)), 0.0F) == product(x.shape());
  };
  require(inputs.size() <= most || is_zero(inputs.back()), "peepholes are not supported");
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = unsqueeze(inputs[i], {i < first_weight ? 1 : 0});
  inputs.insert(inputs.begin() + first_weight, Value());
  Values states = run_sequence(node, Kind, inputs);
  states.erase(states.begin());
  for (Value& state : states) state = squeeze(state, {1});
  return states;
}

constexpr Lowering kRecurrentLayerTable[] = {
    {"GRUCell", cell<kGru>, Halves::widened_throughout},
    {"GRUSequence", sequence<kGru>, Halves::widened_throughout},
    {"LSTMCell", cell<kLstm>, Halves::widened_throughout},
    {"LSTMSequence", sequence<kLstm>, Halves::widened_throughout},
    {"RNNCell", cell<kRnn>, Halves::widened_throughout},
    {"RNNSequence", sequence<kRnn>, Halves::widened_throughout},
};

}  // namespace

extern constexpr Family kRecurrentLayers = kRecurrentLayerTable;

}  // namespace ferrule::onnx::openvino
