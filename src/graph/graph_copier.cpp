#include "graph/graph_copier.hpp"

#include <algorithm>

namespace ferrule {

GraphCopier::GraphCopier(const Graph& source)
    : source_(&source), copies_(source.value_count()), has_other_info_(source.value_count()) {
  graph_->input_ports_ = source.input_ports();
  for (const Value input : source.inputs()) {
    Node node = input.node();
    node.origin = graph_->origin_;
    copies_[input.id()] = graph_->inputs_.emplace_back(graph_->append(std::move(node)).output());
  }
}

GraphCopier::GraphCopier(std::unique_ptr<Graph> source) : GraphCopier(*source) {
  owned_source_ = std::move(source);
}

void GraphCopier::copy(const Node& node) {
  const bool is_stale =
      std::ranges::any_of(node.inputs, [&](Value input) { return has_other_info_[input.id()]; });
  graph_->set_origin(node.origin);
  if (is_stale) {
    Values inputs = node.inputs;
    for (Value& input : inputs) input = copy_of(input);
    const Values results = graph_->add_node(node.op, std::move(inputs));
    for (size_t i = 0; i < results.size(); ++i) replace(node.output(i), results[i]);
    return;
  }
  Node same = owned_source_ ? std::move(const_cast<Node&>(node)) : Node(node);
  for (Value& input : same.inputs) input = copy_of(input);
  const Node& added = graph_->append(std::move(same));
  for (size_t i = 0; i < added.outputs.size(); ++i) {
    copies_[node.first_value_id + i] = added.output(i);
  }
}

void GraphCopier::replace(Value original, Value replacement) {
  Value& copy = copies_[original.id()];
  if (!are_alike((copy ? copy : original).info(), replacement.info())) {
    has_other_info_[original.id()] = true;
  }
  copy = replacement;
}

std::unique_ptr<Graph> GraphCopier::finish() && {
  graph_->output_names_ = source_->output_names();
  for (const Value output : source_->outputs()) graph_->outputs_.push_back(copy_of(output));
  return std::move(graph_);
}

}  // namespace ferrule
