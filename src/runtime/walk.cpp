#include "runtime/walk.hpp"

#include "base/growing_tensor.hpp"
#include "graph/deduce.hpp"
#include "runtime/appending.hpp"

namespace ferrule {

Planner::Walk::~Walk() {
  for (const size_t id : planned_) values_[id] = {};
  for (const size_t id : placed_constants_) values_[id].operand.reset();
}

void Planner::Walk::bind_input(size_t index, const Shape& shape) {
  const Value input = graph_.inputs()[index];
  const auto cache = std::ranges::find(growing_, index, &KvCache::input);
  View view = cache == growing_.end() ? View::dense(shape) : growing_view(shape, cache->axis);
  Planned& planned = begin(input.id());
  planned.info = {input.type(), to_dims(shape)};
  planned.operand = steps_.input(index, input.type(), std::move(view));
}

void Planner::Walk::restore(const Segment::Cut& cut, std::span<const Tensor> probes) {
  for (const Segment::Carried& value : cut.values) begin(value.id) = {value.info, value.operand};
  for (size_t i = 0; i < probes.size(); ++i) {
    values_[cut.values[cut.probes[i]].id].info = ValueInfo::of(clone(probes[i]));
  }
}

Segment Planner::Walk::walk_from(size_t first_node) && {
  for (size_t index = first_node; index < graph_.nodes().size(); ++index) {
    const Node& node = graph_.nodes()[index];
    if (!node.is_used(planner_.uses_)) continue;
    steps_.begin_node(*node.origin, node.op.name());
    if (const Values unknown = unknown_sizes(node); !unknown.empty()) return cut(index, unknown);
    visit(node);
  }
  for (size_t i = 0; i < graph_.outputs().size(); ++i) give_output(i);
  return std::move(steps_).finish();
}

void Planner::Walk::draw(Outline& outline, std::span<const Planned> example) && {
  const auto varies = [&](Value value) -> bool { return outline.varies[value.id()]; };
  for (const Node& node : graph_.nodes()) {
    if (!node.is_used(planner_.uses_)) continue;
    steps_.begin_node(*node.origin, node.op.name());
    if (std::ranges::none_of(node.inputs, varies)) {
      visit(node);
      continue;
    }
    std::vector<Operand> used;
    for (const Value input : node.inputs) {
      const bool is_shared = !varies(input) && !info_of(input).constant;
      if (is_shared && !node.op.is<ops::DimValues>()) used.push_back(operand_of(input));
    }
    for (size_t id = node.first_value_id; id < node.first_value_id + node.outputs.size(); ++id) {
      if (outline.varies[id]) continue;
      const auto& [info, like] = example[id];
      begin(id).info = info;
      if (info.constant) continue;
      const View view = View::dense(like.value().shape(), like.value().view.order());
      values_[id].operand = used.emplace_back(steps_.allocate(info.type, view));
    }
    if (!outline.fixes(node.op)) outline.gaps.push_back({&node, !used.empty()});
    if (!used.empty()) steps_.add_step({}, used, nullptr);
  }
  for (size_t i = 0; i < graph_.outputs().size(); ++i) {
    if (!varies(graph_.outputs()[i])) give_output(i);
  }
  steps_.add_step({}, {}, nullptr);  // for all that is left
  outline.values = values_;
  outline.segment = std::make_shared<const Segment>(std::move(steps_).finish());
}

std::optional<Segment> Planner::Walk::fill(const Outline& outline) && {
  std::vector<size_t> gap_ends;
  for (const auto& [node, has_place] : outline.gaps) {
    steps_.begin_node(*node->origin, node->op.name());
    const size_t first_step = steps_.step_count();
    if (!unknown_sizes(*node).empty()) return std::nullopt;
    auto [infos, results] = plan_node(*node);
    for (size_t i = 0, id = node->first_value_id; i < infos.size(); ++i, ++id) {
      if (outline.varies[id]) {
        begin(id).info = std::move(infos[i]);
        if (!results.empty()) values_[id].operand = outside(*outline.segment, results[i]);
      } else if (!are_alike(infos[i], values_[id].info)) {
        return std::nullopt;
      } else if (!results.empty()) {
        steps_.deliver(results[i], values_[id].operand.value(), first_step);
      }
    }
    if (has_place) gap_ends.push_back(steps_.step_count());
  }
  for (size_t i = 0; i < graph_.outputs().size(); ++i) {
    if (outline.varies[graph_.outputs()[i].id()]) give_output(i);
  }
  gap_ends.push_back(steps_.step_count());

  Segment segment = std::move(steps_).finish();
  segment.outputs.resize(graph_.outputs().size());
  for (size_t i = 0; i < segment.outputs.size(); ++i) {
    if (!outline.varies[graph_.outputs()[i].id()]) segment.outputs[i] = outline.segment->outputs[i];
  }
  segment.outline = outline.segment;
  segment.gap_ends = std::move(gap_ends);
  return segment;
}

const ValueInfo& Planner::Walk::info_of(Value value) const {
  return value.constant() ? value.info() : values_[value.id()].info;
}

const Operand& Planner::Walk::operand_of(Value value) {
  std::optional<Operand>& operand = values_[value.id()].operand;
  if (!operand) {
    operand = value.constant() ? steps_.weight(value.constant())
                               : steps_.constant(info_of(value).constant);
    placed_constants_.push_back(value.id());
  }
  return *operand;
}

Values Planner::Walk::unknown_sizes(const Node& node) const {
  Values unknown;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value input = node.inputs[i];
    if (node.op.role(i) == Role::sizing && !info_of(input).constant) unknown.push_back(input);
  }
  return unknown;
}

std::pair<std::vector<ValueInfo>, std::vector<Operand>> Planner::Walk::plan_node(
    const Node& node) try {
  infos_.clear();
  for (const Value input : node.inputs) infos_.push_back(&info_of(input));
  std::vector<ValueInfo> outputs = deduce(node.op, {infos_}, Folding::shapes);
  std::vector<Operand> results;
  if (!outputs.front().constant) results = plan_results(node, {infos_}, outputs);
  return {std::move(outputs), std::move(results)};
} catch (const std::exception&) {
  rethrow_concerning(node.origin->describe());
}

void Planner::Walk::visit(const Node& node) {
  auto [outputs, results] = plan_node(node);
  for (size_t i = 0; i < outputs.size(); ++i) {
    Planned& planned = begin(node.output(i).id());
    planned.info = std::move(outputs[i]);
    if (!results.empty()) planned.operand = std::move(results[i]);
  }
}

std::vector<Operand> Planner::Walk::plan_results(const Node& node, Inputs infos,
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
  const std::optional<Place>& place = planner_.places_[node.first_value_id];
  if (node.op.is_view()) {
    return {plan_view(node.op, operand_of(node.inputs[0]), infos, shape, place)};
  }

  operands_.clear();
  for (const Value input : node.inputs) operands_.push_back(operand_of(input));
  if (const KvCache* cache = cache_made_by(node)) {
    return {plan_append(steps_, {node.op, infos, operands_, outputs}, *cache)};
  }
  std::vector<Operand> results =
      planner_.plan_node_(steps_, {node.op, infos, operands_, outputs, place});
  steps_.credit_last_step(node.op.flops(infos, shape));
  return results;
}

const KvCache* Planner::Walk::cache_made_by(const Node& node) const {
  const auto cache = std::ranges::find(growing_, node.output(), [&](const KvCache& other) {
    return graph_.outputs()[other.output];
  });
  return cache == growing_.end() ? nullptr : &*cache;
}

void Planner::Walk::give_output(size_t index) {
  const Value output = graph_.outputs()[index];
  steps_.begin_node(*output.node().origin, "Output");
  std::ranges::count(growing_, index, &KvCache::output) > 0
      ? steps_.grown_output(index, operand_of(output))
      : steps_.output(index, operand_of(output));
}

// An outline does not know how long a gap's result is needed, so that cannot stay in its arena.
Operand Planner::Walk::outside(const Segment& outline, const Operand& result) {
  const size_t buffer = result.address.buffer;
  if (buffer >= outline.buffers.size() || outline.buffers[buffer].kind != Buffer::Kind::arena) {
    return result;
  }
  Operand copy = steps_.allocate(result.type, View::dense(result.shape()));
  steps_.copy(result, copy);
  return copy;
}

Operand Planner::Walk::plan_view(const Op& op, const Operand& input, Inputs infos,
                                 const Shape& shape, const std::optional<Place>& place) {
  if (const auto view = op.view(input.view, infos, shape)) return input.with(*view);
  // It takes a copy. One that keeps the innermost axis innermost is quicker, and keeps an image
  // channels-last.
  Axes order = all_axes(input.view.rank());
  std::ranges::stable_partition(order, [&](int64_t axis) {
    return input.view.strides[axis] != 1 || input.shape()[axis] == 1;
  });
  if (!op.view(View::dense(input.shape(), order), infos, shape)) std::ranges::sort(order);
  if (place) {  // only a reshape gets this far, so the place can be reshaped back
    const View dense = op.view(View::dense(input.shape(), order), infos, shape).value();
    Operand result = steps_.allocate(input.type, shape, dense.order(), place);
    if (const auto as_input = result.view.reshaped(input.shape())) {
      steps_.copy(input, result.with(*as_input));
      return result;
    }
  }
  const Operand copy = steps_.in_order(input, order);
  return copy.with(op.view(copy.view, infos, shape).value());
}

// It also reads what later cuts would ask for, if that is at hand, and so saves them.
Segment Planner::Walk::cut(size_t next_node, const Values& needed) {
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

}  // namespace ferrule
