#include "runtime/planner.hpp"

#include <algorithm>
#include <ranges>

#include "base/device_failure.hpp"
#include "graph/deduce.hpp"

namespace ferrule {

struct Planner::Planned {
  ValueInfo info;                  // left empty for the graph's constants
  std::optional<Operand> operand;  // a constant gets one only when a step reads it
};

/// The planning of one segment.
class Planner::Walk {
 public:
  Walk(Planner& planner, Team& team, size_t first_buffer)
      : planner_(planner),
        graph_(planner.graph_),
        steps_(planner.weights_, planner.remote_, team, first_buffer),
        values_(planner.values_) {}
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;
  ~Walk() {
    for (const size_t id : planned_) values_[id] = {};
    for (const size_t id : placed_constants_) values_[id].operand.reset();
  }

  void bind_input(size_t index, const Shape& shape) {
    const Value input = graph_.inputs()[index];
    begin(input.id()) = {{input.type(), to_dims(shape)}, steps_.input(index, input.type(), shape)};
  }

  void restore(const Segment::Cut& cut, std::span<const Tensor> probes) {
    for (const Segment::Carried& value : cut.values) begin(value.id) = {value.info, value.operand};
    for (size_t i = 0; i < probes.size(); ++i) {
      values_[cut.values[cut.probes[i]].id].info = ValueInfo::of(clone(probes[i]));
    }
  }

  Segment walk_from(size_t first_node) && {
    for (size_t index = first_node; index < graph_.nodes().size(); ++index) {
      const Node& node = graph_.nodes()[index];
      if (!node.is_used(planner_.uses_)) continue;
      steps_.begin_node(*node.origin, node.op.name());
      if (const Values unknown = unknown_sizes(node); !unknown.empty()) return cut(index, unknown);
      try {
        visit(node);
      } catch (const Error& error) {
        rethrow_concerning(node.origin->describe(), error);
      }
    }
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      steps_.begin_node(*graph_.outputs()[i].node().origin, "Output");
      steps_.output(i, operand_of(graph_.outputs()[i]));
    }
    return std::move(steps_).finish();
  }

 private:
  Planned& begin(size_t id) { return values_[planned_.emplace_back(id)]; }

  const ValueInfo& info_of(Value value) const {
    return value.constant() ? value.info() : values_[value.id()].info;
  }

  const Operand& operand_of(Value value) {
    std::optional<Operand>& operand = values_[value.id()].operand;
    if (!operand) {
      operand = value.constant() ? steps_.weight(value.constant())
                                 : steps_.constant(info_of(value).constant);
      placed_constants_.push_back(value.id());
    }
    return *operand;
  }

  Values unknown_sizes(const Node& node) const {
    Values unknown;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value input = node.inputs[i];
      if (node.op.role(i) == Role::sizing && !info_of(input).constant) unknown.push_back(input);
    }
    return unknown;
  }

  void visit(const Node& node) {
    infos_.clear();
    for (const Value input : node.inputs) infos_.push_back(&info_of(input));
    std::vector<ValueInfo> outputs = deduce(node.op, {infos_}, Folding::shapes);
    std::vector<Operand> results;
    if (!outputs.front().constant) results = plan_results(node, {infos_}, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      Planned& planned = begin(node.output(i).id());
      planned.info = std::move(outputs[i]);
      if (!results.empty()) planned.operand = std::move(results[i]);
    }
  }

  std::vector<Operand> plan_results(const Node& node, Inputs infos,
                                    std::span<const ValueInfo> outputs) {
    const auto is_empty = [](const ValueInfo& info) {
      return element_count(to_shape(info.shape)) == 0;
    };
    if (std::ranges::all_of(outputs, is_empty)) {
      std::vector<Operand> results;
      for (const ValueInfo& output : outputs) {
        results.push_back(steps_.allocate(output.type, View::dense(to_shape(output.shape))));
      }
      return results;
    }
    const Shape shape = to_shape(outputs.front().shape);
    if (node.op.is_view()) return {plan_view(node.op, operand_of(node.inputs[0]), infos, shape)};

    operands_.clear();
    for (const Value input : node.inputs) operands_.push_back(operand_of(input));
    std::vector<Operand> results =
        planner_.plan_node_(steps_, {node.op, infos, operands_, outputs});
    steps_.credit_last_step(node.op.flops(infos, shape));
    return results;
  }

  Operand plan_view(const Op& op, const Operand& input, Inputs infos, const Shape& shape) {
    if (const auto view = op.view(input.view, infos, shape)) return input.with(*view);
    // It takes a copy. One that keeps the innermost axis innermost is quicker, and keeps an image
    // channels-last.
    Axes order = all_axes(input.view.rank());
    std::ranges::stable_partition(order, [&](int64_t axis) {
      return input.view.strides[axis] != 1 || input.shape()[axis] == 1;
    });
    if (!op.view(View::dense(input.shape(), order), infos, shape)) std::ranges::sort(order);
    const Operand copy = steps_.in_order(input, order);
    return copy.with(op.view(copy.view, infos, shape).value());
  }

  // It also reads what later cuts would ask for, if that is at hand, and so saves them.
  Segment cut(size_t next_node, const Values& needed) {
    Segment::Cut cut{next_node};
    for (const size_t id : planned_) {
      if (planner_.last_reader_[id] < next_node) continue;
      Planned& planned = values_[id];
      const bool is_needed = std::ranges::count(needed, id, &Value::id) > 0;
      if (is_needed || (planner_.decides_shape_[id] && !planned.info.constant)) {
        planned.operand = steps_.dense(planned.operand.value());
        cut.probes.push_back(cut.values.size());
      }
      cut.values.push_back({id, planned.info, planned.operand});
    }
    for (const Segment::Carried& value : cut.values) {
      if (value.operand) steps_.keep(*value.operand);
    }
    cut.next_buffer = steps_.next_buffer();
    Segment segment = std::move(steps_).finish();
    segment.cut = std::move(cut);
    return segment;
  }

  Planner& planner_;
  const Graph& graph_;
  StepBuilder steps_;
  std::vector<Planned>& values_;
  std::vector<size_t> planned_;
  std::vector<size_t> placed_constants_;
  // Of the inputs of the node at hand. One allocation serves all nodes.
  std::vector<const ValueInfo*> infos_;
  std::vector<Operand> operands_;
};

Planner::Planner(const Graph& graph, NodePlanner plan_node, Remote remote)
    : graph_(graph),
      plan_node_(std::move(plan_node)),
      remote_(std::move(remote)),
      weights_(remote_.upload),
      uses_(graph.count_uses()),
      last_reader_(graph.value_count()),
      decides_shape_(graph.value_count()),
      values_(graph.value_count()) {
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    // Walks pass over leaves, half of all nodes, without fetching their operators into the cache.
    if (node.op.as<Input>() != nullptr || node.op.as<Constant>() != nullptr) {
      uses_[node.first_value_id] = 0;
    }
    if (!node.is_used(uses_)) continue;
    for (const Value input : node.inputs) last_reader_[input.id()] = index;
  }
  for (const Value output : graph.outputs()) last_reader_[output.id()] = graph.nodes().size();
  for (const Node& node : std::views::reverse(graph.nodes())) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueInfo& input = node.inputs[i].info();
      if (input.contents || !can_have_contents(input) || input.type == element::boolean) continue;
      if (node.op.role(i) == Role::sizing || decides_shape_[node.first_value_id]) {
        decides_shape_[node.inputs[i].id()] = true;
      }
    }
  }
}

Planner::~Planner() = default;

Segment Planner::plan(std::span<const Shape> input_shapes, Team& team) {
  Walk walk(*this, team, 0);
  for (size_t i = 0; i < input_shapes.size(); ++i) walk.bind_input(i, input_shapes[i]);
  return std::move(walk).walk_from(0);
}

Segment Planner::resume(const Segment::Cut& cut, std::span<const Tensor> probes, Team& team) {
  Walk walk(*this, team, cut.next_buffer);
  walk.restore(cut, probes);
  return std::move(walk).walk_from(cut.next_node);
}

std::vector<Operand> plan_reference_kernel(StepBuilder& steps, const NodeTask& node) {
  std::vector<Operand> operands;
  for (const Operand& input : node.inputs) operands.push_back(steps.dense(input));
  for (const ValueInfo& output : node.outputs) {
    operands.push_back(steps.allocate(output.type, View::dense(to_shape(output.shape))));
  }
  const size_t input_count = node.inputs.size();
  const auto run = [op = node.op, operands, input_count](const Frame& frame) {
    const std::span arrays(frame.scratch<Array>(0), operands.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      std::construct_at(&arrays[i],
                        Array{operands[i].type, operands[i].shape(), frame.data<void>(i)});
    }
    op.evaluate(arrays.first(input_count), arrays.subspan(input_count));
  };
  steps.add_step("reference", operands, run, std::ssize(operands) * int64_t{sizeof(Array)});
  return {operands.end() - std::ssize(node.outputs), operands.end()};
}

}  // namespace ferrule
