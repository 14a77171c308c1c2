#include "runtime/planner.hpp"

#include <algorithm>
#include <ranges>

#include "base/device_failure.hpp"
#include "base/growing_tensor.hpp"
#include "graph/deduce.hpp"
#include "ops/shapes.hpp"
#include "runtime/appending.hpp"

namespace ferrule {
namespace {

// One for each size of batch, and each number of tokens that a call brings.
constexpr size_t kMaxOutlines = 16;

bool are_alike(const ValueInfo& a, const ValueInfo& b) {
  return a.shape == b.shape && a.contents == b.contents && bool(a.constant) == bool(b.constant) &&
         (!a.constant || Constant{a.constant} == Constant{b.constant});
}

uint32_t differing_axes(const Shape& a, const Shape& b) {
  uint32_t axes = 0;
  for (size_t axis = 0; axis < a.size(); ++axis) axes |= a[axis] != b[axis] ? 1U << axis : 0;
  return axes;
}

// As from one token to a later one: some cache has another length, and all that changed did so by
// the same amount.
bool differ_as_tokens_do(std::span<const Shape> before, std::span<const Shape> after,
                         std::span<const KvCache> caches) {
  if (before.empty()) return false;
  int64_t change = 0;
  for (const KvCache& cache : caches) {
    if (change == 0) change = after[cache.input][cache.axis] - before[cache.input][cache.axis];
  }
  const auto fits = [&](int64_t a, int64_t b) { return b == a || b == a + change; };
  return change != 0 && std::ranges::equal(before, after, [&](const Shape& a, const Shape& b) {
           return std::ranges::equal(a, b, fits);
         });
}

}  // namespace

struct Planner::Planned {
  ValueInfo info;                  // left empty for the graph's constants
  std::optional<Operand> operand;  // a constant gets one only when a step reads it
};

struct Planner::Outline {
  struct Gap {
    const Node* node;
    /// It uses the outline's memory, and so has to run at its own place among the outline's steps.
    bool has_place;
  };

  std::vector<Shape> input_shapes;
  std::vector<KvCache> growing;
  /// By input, a bit for each axis that may have another length.
  std::vector<uint32_t> free_axes;
  /// By value: its shape, or what is known of its elements, follows the caches' lengths.
  std::vector<bool> varies;
  /// None if the plan has cuts.
  std::shared_ptr<const Segment> segment;
  /// The nodes that read a value that varies.
  std::vector<Gap> gaps;
  /// Those that vary are empty between walks.
  std::vector<Planned> values;

  bool suits(std::span<const Shape> shapes, std::span<const KvCache> caches) const {
    for (size_t i = 0; i < shapes.size(); ++i) {
      if ((differing_axes(shapes[i], input_shapes[i]) & ~free_axes[i]) != 0) return false;
    }
    return std::ranges::equal(growing, caches);
  }

  /// True for shape arithmetic that has all the inputs, but reads none of their free axes.
  bool fixes(const Op& op) const {
    const auto* lengths = op.as<ops::DimValues>();
    if (lengths == nullptr) return false;
    bool is_fixed = true;
    for (const Dim& value : lengths->values) {
      value.substitute([&](Dim::Symbol symbol) {
        is_fixed &= (free_axes[symbol.input] >> symbol.axis & 1) == 0;
        return input_shapes[symbol.input][symbol.axis];
      });
    }
    return is_fixed;
  }
};

/// The planning of one segment.
class Planner::Walk {
 public:
  Walk(Planner& planner, Team& team, size_t first_buffer, std::span<const KvCache> growing,
       std::vector<Planned>& values)
      : planner_(planner),
        graph_(planner.graph_),
        steps_(planner.weights_, planner.remote_, team, first_buffer),
        growing_(growing),
        values_(values) {}
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;
  ~Walk() {
    for (const size_t id : planned_) values_[id] = {};
    for (const size_t id : placed_constants_) values_[id].operand.reset();
  }

  void bind_input(size_t index, const Shape& shape) {
    const Value input = graph_.inputs()[index];
    const auto cache = std::ranges::find(growing_, index, &KvCache::input);
    View view = cache == growing_.end() ? View::dense(shape) : growing_view(shape, cache->axis);
    Planned& planned = begin(input.id());
    planned.info = {input.type(), to_dims(shape)};
    planned.operand = steps_.input(index, input.type(), std::move(view));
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
      visit(node);
    }
    for (size_t i = 0; i < graph_.outputs().size(); ++i) give_output(i);
    return std::move(steps_).finish();
  }

  /// Plans all but the gaps. `example` has the values of a whole plan.
  void draw(Outline& outline, std::span<const Planned> example) && {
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
        if (is_shared && node.op.as<ops::DimValues>() == nullptr) used.push_back(operand_of(input));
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

  /// Plans the gaps. It gives up if something has changed that the outline takes as fixed.
  std::optional<Segment> fill(const Outline& outline) && {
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
      if (!outline.varies[graph_.outputs()[i].id()])
        segment.outputs[i] = outline.segment->outputs[i];
    }
    segment.outline = outline.segment;
    segment.gap_ends = std::move(gap_ends);
    return segment;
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

  /// There are no operands if the outputs are constant.
  std::pair<std::vector<ValueInfo>, std::vector<Operand>> plan_node(const Node& node) try {
    infos_.clear();
    for (const Value input : node.inputs) infos_.push_back(&info_of(input));
    std::vector<ValueInfo> outputs = deduce(node.op, {infos_}, Folding::shapes);
    std::vector<Operand> results;
    if (!outputs.front().constant) results = plan_results(node, {infos_}, outputs);
    return {std::move(outputs), std::move(results)};
  } catch (const Error& error) {
    rethrow_concerning(node.origin->describe(), error);
  }

  void visit(const Node& node) {
    auto [outputs, results] = plan_node(node);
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

  const KvCache* cache_made_by(const Node& node) const {
    const auto cache = std::ranges::find(growing_, node.output(), [&](const KvCache& other) {
      return graph_.outputs()[other.output];
    });
    return cache == growing_.end() ? nullptr : &*cache;
  }

  void give_output(size_t index) {
    const Value output = graph_.outputs()[index];
    steps_.begin_node(*output.node().origin, "Output");
    std::ranges::count(growing_, index, &KvCache::output) > 0
        ? steps_.grown_output(index, operand_of(output))
        : steps_.output(index, operand_of(output));
  }

  // An outline does not know how long a gap's result is needed, so that cannot stay in its arena.
  Operand outside(const Segment& outline, const Operand& result) {
    const size_t buffer = result.address.buffer;
    if (buffer >= outline.buffers.size() || outline.buffers[buffer].kind != Buffer::Kind::arena) {
      return result;
    }
    Operand copy = steps_.allocate(result.type, View::dense(result.shape()));
    steps_.copy(result, copy);
    return copy;
  }

  Operand plan_view(const Op& op, const Operand& input, Inputs infos, const Shape& shape,
                    const std::optional<Place>& place) {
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
  std::span<const KvCache> growing_;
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
      places_(remote_.upload ? decltype(places_)(graph.value_count()) : find_places(graph)),
      last_reader_(graph.value_count()),
      decides_shape_(graph.value_count()),
      values_(graph.value_count()),
      caches_(remote_.upload ? std::vector<KvCache>() : find_caches(graph)) {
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

Segment Planner::plan(std::vector<Shape> input_shapes, std::span<const KvCache> growing,
                      Team& team) {
  const auto fill = [&](Outline& outline) -> std::optional<Segment> {
    if (!outline.segment) return std::nullopt;
    Walk walk(*this, team, outline.segment->buffers.size(), growing, outline.values);
    for (size_t i = 0; i < input_shapes.size(); ++i) {
      if (outline.varies[graph_.inputs()[i].id()]) walk.bind_input(i, input_shapes[i]);
    }
    return std::move(walk).fill(outline);
  };
  const auto known = std::ranges::find_if(
      outlines_, [&](const Outline& outline) { return outline.suits(input_shapes, growing); });
  const bool is_known = known != outlines_.end();
  std::optional<Segment> segment = is_known ? fill(*known) : std::nullopt;

  if (!segment && (!is_known || known->segment) &&
      differ_as_tokens_do(last_shapes_, input_shapes, caches_)) {
    Outline outline{input_shapes,
                    {growing.begin(), growing.end()},
                    is_known ? known->free_axes : std::vector<uint32_t>(input_shapes.size()),
                    is_known ? known->varies : std::vector<bool>(graph_.value_count())};
    draw(outline, team);
    if (is_known) outlines_.erase(known);
    if (outlines_.size() == kMaxOutlines) outlines_.pop_back();
    segment = fill(outlines_.emplace_front(std::move(outline)));
  }
  if (!segment) segment = plan_whole(input_shapes, growing, team);
  last_shapes_ = std::move(input_shapes);
  return std::move(*segment);
}

Segment Planner::plan_whole(std::span<const Shape> input_shapes, std::span<const KvCache> growing,
                            Team& team, std::vector<Planned>* values) {
  Walk walk(*this, team, 0, growing, values_);
  for (size_t i = 0; i < input_shapes.size(); ++i) walk.bind_input(i, input_shapes[i]);
  Segment segment = std::move(walk).walk_from(0);
  if (values != nullptr) *values = values_;
  return segment;
}

void Planner::draw(Outline& outline, Team& team) {
  const std::vector<Shape>& input_shapes = outline.input_shapes;
  std::vector<Planned> before, after;
  const bool was_cut = plan_whole(last_shapes_, {}, team, &before).cut.has_value();
  const bool is_cut = plan_whole(input_shapes, outline.growing, team, &after).cut.has_value();
  for (size_t id = 0; id < after.size(); ++id) {
    if (!are_alike(before[id].info, after[id].info)) outline.varies[id] = true;
  }
  for (size_t i = 0; i < input_shapes.size(); ++i) {
    outline.free_axes[i] |= differing_axes(last_shapes_[i], input_shapes[i]);
  }
  // Only the step that makes one knows where it is.
  for (const KvCache& cache : outline.growing) {
    outline.varies[graph_.inputs()[cache.input].id()] = true;
    outline.varies[graph_.outputs()[cache.output].id()] = true;
  }
  if (was_cut || is_cut) return;

  Walk walk(*this, team, 0, outline.growing, values_);
  for (size_t i = 0; i < input_shapes.size(); ++i) {
    if (!outline.varies[graph_.inputs()[i].id()]) walk.bind_input(i, input_shapes[i]);
  }
  std::move(walk).draw(outline, after);
}

Segment Planner::resume(const Segment::Cut& cut, std::span<const Tensor> probes,
                        std::span<const KvCache> growing, Team& team) {
  Walk walk(*this, team, cut.next_buffer, growing, values_);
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
