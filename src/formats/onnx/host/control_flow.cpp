#include <algorithm>
#include <limits>

#include "formats/onnx/host/host_node.hpp"
#include "graph/tracer.hpp"

namespace ferrule::onnx {
namespace {

using BodyPointer = std::shared_ptr<const Body>;
using Variables = std::vector<Variable>;

BodyPointer checked_body(const HostNode& node, std::string_view name, size_t inputs,
                         size_t outputs) {
  BodyPointer body = node.body(name);
  require(body->parameters.size() == inputs && body->results.size() == outputs,
          "'{}' should have {} inputs and {} outputs, but has {} and {}", name, inputs, outputs,
          body->parameters.size(), body->results.size());
  return body;
}

bool writes(const Body& body, Slot slot) {
  return std::ranges::any_of(body.instructions, [&](const Instruction& instruction) {
    return std::ranges::count(instruction.writes, slot) > 0;
  });
}

// No length of a result is taken as fixed: a loop may well change it on every turn.
Variables call(Host& host, const Body& body, Variables arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) host[body.parameters[i]] = std::move(arguments[i]);
  host.run(body);
  Variables results(body.results.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = {host[body.results[i]].tensor};
  return results;
}

void write_if(const HostNode& node) {
  node.take_inputs(1);
  const Slot condition = node.input(0);
  const Slots outputs = node.outputs;
  const std::array branches{checked_body(node, "else_branch", 0, outputs.size()),
                            checked_body(node, "then_branch", 0, outputs.size())};
  for (const BodyPointer& branch : branches) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (writes(*branch, branch->results[i]))
        node.script.successors.emplace(branch->results[i], outputs[i]);
    }
  }
  node.instruction.lower = [=](Tracer& tracer) {
    const Tensor& known = tracer.read(condition).constant();
    if (!known || known.get_size() != 1) throw Undetermined("the condition is not constant");
    const Body& branch = *branches[to_vector<int64_t>(known).front() != 0 ? 1 : 0];
    tracer.lower(branch);
    for (size_t i = 0; i < outputs.size(); ++i)
      tracer.write(outputs[i], tracer.read(branch.results[i]));
  };
  node.instruction.execute = [=](Host& host) {
    const Body& branch = *branches[integer_in(host, condition) != 0 ? 1 : 0];
    host.run(branch);
    for (size_t i = 0; i < outputs.size(); ++i) assign(host, outputs[i], host[branch.results[i]]);
  };
}

/// One of a body's results, from every turn.
class Series {
 public:
  void add(Host& host, Slot result) {
    items_.push_back(array_in(host, result));
    fixed_axes_ = host[result].fixed_axes;
  }

  Variable stacked(int64_t axis, bool is_reversed = false) && {
    if (is_reversed) std::ranges::reverse(items_);
    const Tensor whole = stack(items_, axis);
    const uint32_t before = (1U << resolve_axis(axis, std::ssize(whole.get_shape()))) - 1;
    return {whole, (fixed_axes_ & before) | (fixed_axes_ & ~before) << 1};
  }

 private:
  std::vector<Tensor> items_;
  uint32_t fixed_axes_ = 0;
};

// Of a loop that never ran, there is only what the file declares.
Tensor empty_series(const Port& declared) {
  Shape shape{0};
  for (const Dimension& length : declared.get_partial_shape())
    shape.push_back(length.get_min_length());
  return {declared.get_element_type(), shape};
}

void write_loop(const HostNode& node) {
  const size_t carried = std::max<size_t>(node.inputs.size(), 2) - 2;
  for (size_t i = 0; i < carried; ++i) node.input(2 + i);
  require(node.outputs.size() >= carried, "it carries {} values, but has {} outputs", carried,
          node.outputs.size());
  const BodyPointer body = checked_body(node, "body", 2 + carried, 1 + node.outputs.size());
  Slots own_results = body->results;
  erase_if(own_results, [&](Slot slot) { return !writes(*body, slot); });
  node.instruction.execute = [body, own_results, limit = node.optional_input(0),
                              condition = node.optional_input(1), inputs = node.inputs,
                              outputs = node.outputs, carried](Host& host) {
    const int64_t turns =
        limit == kNoSlot ? std::numeric_limits<int64_t>::max() : integer_in(host, limit);
    bool goes_on = condition == kNoSlot || integer_in(host, condition) != 0;
    // The condition, and then the carried values.
    Variables state{{convert(make_tensor<int64_t>({}, {1}), element::boolean)}};
    if (condition != kNoSlot) state.front() = {host[condition].tensor};
    for (size_t i = 0; i < carried; ++i) state.push_back({host[inputs[2 + i]].tensor});

    std::vector<Series> series(outputs.size() - carried);
    int64_t turn = 0;
    for (; turn < turns && goes_on; ++turn) {
      Tensor number(element::i64, {});
      *number.data<int64_t>() = turn;
      state.insert(state.begin(), {number});
      state = call(host, *body, std::move(state));
      state.resize(1 + carried);
      for (size_t i = 0; i < series.size(); ++i)
        series[i].add(host, body->results[1 + carried + i]);
      // As in ONNX Runtime, the body can stop a loop that was given no condition.
      goes_on = integer_in(host, body->results.front()) != 0;
      // A carried sequence then has one handle, and so can grow in place.
      for (const Slot slot : own_results) host[slot] = {};
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      assign(host, outputs[i],
             i < carried ? state[1 + i]
             : turn > 0  ? std::move(series[i - carried]).stacked(0)
                         : Variable{empty_series(body->declared_results[1 + i])});
    }
  };
}

/// Runs a body along an axis of some arrays, with a state that it hands from turn to turn.
struct Scan {
  struct Walk {
    int64_t axis;
    bool is_reversed;
  };
  BodyPointer body;
  size_t state_count;
  std::vector<Walk> input_walks;
  std::vector<Walk> output_walks;

  /// From the first state and the arrays to the last state and the series.
  Variables run(Host& host, const Variables& inputs) const {
    const int64_t length = common_length(inputs);
    const Variables first(inputs.begin(), inputs.begin() + state_count);
    Variables state = first;
    std::vector<Series> series(output_walks.size());
    // With nothing to scan, one turn on zeros tells the shapes of the empty results.
    for (int64_t turn = 0; turn < std::max<int64_t>(length, 1); ++turn) {
      for (size_t i = 0; i < state_count; ++i) state[i] = {state[i].tensor, first[i].fixed_axes};
      for (size_t i = 0; i < input_walks.size(); ++i) {
        state.push_back(element_of(inputs[state_count + i], input_walks[i], turn));
      }
      state = call(host, *body, std::move(state));
      state.resize(state_count);
      for (size_t i = 0; i < state_count; ++i) {
        require(array_in(host, body->results[i]).get_shape() == first[i].tensor.get_shape(),
                "state {} changes its shape from {} to {}", i, first[i].tensor.get_shape(),
                state[i].tensor.get_shape());
      }
      for (size_t i = 0; i < series.size(); ++i)
        series[i].add(host, body->results[state_count + i]);
    }
    if (length == 0) state = first;
    for (size_t i = 0; i < series.size(); ++i) {
      const auto [axis, is_reversed] = output_walks[i];
      Tensor& whole = state.emplace_back(std::move(series[i]).stacked(axis, is_reversed)).tensor;
      if (length == 0) whole = with_view(whole, view_of(whole).sliced(axis_of(whole, axis), 0, 0));
    }
    return state;
  }

  static int64_t axis_of(const Tensor& array, int64_t axis) {
    return resolve_axis(axis, std::ssize(array.get_shape()));
  }

  int64_t common_length(const Variables& inputs) const {
    Shape lengths;
    for (size_t i = 0; i < input_walks.size(); ++i) {
      const Tensor& array = inputs[state_count + i].tensor;
      lengths.push_back(array.get_shape()[axis_of(array, input_walks[i].axis)]);
    }
    require(std::ranges::count(lengths, lengths.front()) == std::ssize(lengths),
            "the scanned inputs have different lengths: {}", lengths);
    return lengths.front();
  }

  static Variable element_of(const Variable& input, Walk walk, int64_t turn) {
    const int64_t axis = axis_of(input.tensor, walk.axis);
    Shape shape = input.tensor.get_shape();
    const uint32_t before = (1U << axis) - 1;
    const uint32_t fixed_axes = (input.fixed_axes & before) | (input.fixed_axes >> 1 & ~before);
    if (shape[axis] > 0) {
      return {item_at(input.tensor, axis, walk.is_reversed ? shape[axis] - 1 - turn : turn),
              fixed_axes};
    }
    shape.erase(shape.begin() + axis);
    return {make_zeros(input.tensor.get_element_type(), shape), fixed_axes};
  }

  /// In opset 8 everything has a batch axis in front.
  Variables run_batches(Host& host, const Variables& inputs) const {
    std::vector<std::vector<Tensor>> rows(state_count + output_walks.size());
    const auto batch_of = [](const Variable& input) {
      return input.tensor.get_shape()[axis_of(input.tensor, 0)];
    };
    for (const Variable& input : inputs) {
      require(batch_of(input) == batch_of(inputs.front()) && batch_of(input) > 0,
              "the inputs need one batch size, above 0");
    }
    for (int64_t row = 0; row < batch_of(inputs.front()); ++row) {
      Variables own;
      for (const Variable& input : inputs) own.push_back(element_of(input, {0, false}, row));
      own = run(host, own);
      for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(own[i].tensor);
    }
    Variables outputs;
    for (const std::vector<Tensor>& items : rows) outputs.push_back({stack(items, 0)});
    return outputs;
  }
};

std::vector<Scan::Walk> walks_of(NodeContext& context, std::string_view axes_name,
                                 std::string_view directions_name, size_t count) {
  const Integers axes = context.find<Integers>(axes_name).value_or(Integers(count));
  const Integers directions = context.find<Integers>(directions_name).value_or(Integers(count));
  require(axes.size() == count && directions.size() == count, "{} and {} need {} numbers each",
          axes_name, directions_name, count);
  std::vector<Scan::Walk> walks(count);
  for (size_t i = 0; i < count; ++i) walks[i] = {axes[i], directions[i] != 0};
  return walks;
}

void write_scan(const HostNode& node) {
  const bool has_batches = node.context.opset() < 9;
  require(!has_batches || node.optional_input(0) == kNoSlot, "sequence_lens is not supported");
  Slots inputs;
  for (size_t i = has_batches ? 1 : 0; i < node.inputs.size(); ++i) inputs.push_back(node.input(i));
  const auto scanned = node.context.get<int64_t>("num_scan_inputs");
  require(scanned > 0 && scanned <= std::ssize(inputs) &&
              inputs.size() - scanned <= node.outputs.size(),
          "num_scan_inputs {} does not suit {} inputs and {} outputs", scanned, inputs.size(),
          node.outputs.size());
  const size_t states = inputs.size() - scanned;
  const Scan scan{checked_body(node, "body", inputs.size(), node.outputs.size()), states,
                  walks_of(node.context, "scan_input_axes",
                           has_batches ? "directions" : "scan_input_directions", scanned),
                  walks_of(node.context, "scan_output_axes", "scan_output_directions",
                           node.outputs.size() - states)};
  node.instruction.execute = [=, outputs = node.outputs](Host& host) {
    Variables values;
    for (const Slot input : inputs)
      values.push_back({array_in(host, input), host[input].fixed_axes});
    values = has_batches ? scan.run_batches(host, values) : scan.run(host, values);
    for (size_t i = 0; i < outputs.size(); ++i) assign(host, outputs[i], values[i]);
  };
}

void write_sequence_map(const HostNode& node) {
  for (size_t i = 0; i < std::max<size_t>(node.inputs.size(), 1); ++i) node.input(i);
  node.instruction.execute = [body = checked_body(node, "body", node.inputs.size(),
                                                  node.outputs.size()),
                              inputs = node.inputs, outputs = node.outputs](Host& host) {
    const size_t length = sequence_in(host, inputs.front()).get_items().size();
    std::vector<std::vector<Tensor>> series(outputs.size());
    for (size_t turn = 0; turn < length; ++turn) {
      Variables arguments;
      for (const Slot input : inputs) {
        Variable& argument = arguments.emplace_back(host[input]);
        if (!argument.tensor.is_sequence()) continue;
        const std::vector<Tensor>& items = host[input].tensor.get_items();
        require(items.size() == length, "the sequences have {} and {} items", length, items.size());
        argument = {items[turn]};
      }
      call(host, *body, std::move(arguments));
      for (size_t i = 0; i < series.size(); ++i)
        series[i].push_back(array_in(host, body->results[i]));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const element::Type type = length > 0 ? series[i].front().get_element_type()
                                            : body->declared_results[i].get_element_type();
      assign(host, outputs[i], {Tensor::of_items(type, series[i])});
    }
  };
}

constexpr HostOperator kControlFlowTable[] = {
    {"If", write_if},
    {"Loop", write_loop},
    {"Scan", write_scan},
    {"SequenceMap", write_sequence_map},
};

}  // namespace

constexpr std::span<const HostOperator> kControlFlowOperators = kControlFlowTable;

}  // namespace ferrule::onnx
