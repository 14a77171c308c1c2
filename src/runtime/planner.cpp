#include "runtime/planner.hpp"

#include <algorithm>
#include <ranges>

#include "graph/deduce.hpp"
#include "runtime/appending.hpp"
#include "runtime/walk.hpp"

namespace ferrule {
namespace {

// One for each size of batch, and each number of tokens that a call brings.
constexpr size_t kMaxOutlines = 16;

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
    if (node.op.is<Input, Constant>()) {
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
      std::construct_at(&arrays[i], frame.array(i, operands[i]));
    }
    op.evaluate(arrays.first(input_count), arrays.subspan(input_count));
  };
  steps.add_step("reference", operands, run, std::ssize(operands) * int64_t{sizeof(Array)});
  return {operands.end() - std::ssize(node.outputs), operands.end()};
}

}  // namespace ferrule
