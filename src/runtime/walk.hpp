#pragma once

#include "runtime/outline.hpp"

namespace ferrule {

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
  ~Walk();

  void bind_input(size_t index, const Shape& shape);
  void restore(const Segment::Cut& cut, std::span<const Tensor> probes);
  Segment walk_from(size_t first_node) &&;
  /// Plans all but the gaps. `example` has the values of a whole plan.
  void draw(Outline& outline, std::span<const Planned> example) &&;
  /// Plans the gaps. It gives up if something has changed that the outline takes as fixed.
  std::optional<Segment> fill(const Outline& outline) &&;

 private:
  Planned& begin(size_t id) { return values_[planned_.emplace_back(id)]; }

  const ValueInfo& info_of(Value value) const;
  const Operand& operand_of(Value value);
  Values unknown_sizes(const Node& node) const;
  /// There are no operands if the outputs are constant.
  std::pair<std::vector<ValueInfo>, std::vector<Operand>> plan_node(const Node& node);
  void visit(const Node& node);
  std::vector<Operand> plan_results(const Node& node, Inputs infos,
                                    std::span<const ValueInfo> outputs);
  const KvCache* cache_made_by(const Node& node) const;
  void give_output(size_t index);
  Operand outside(const Segment& outline, const Operand& result);
  Operand plan_view(const Op& op, const Operand& input, Inputs infos, const Shape& shape,
                    const std::optional<Place>& place);
  Segment cut(size_t next_node, const Values& needed);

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

}  // namespace ferrule
