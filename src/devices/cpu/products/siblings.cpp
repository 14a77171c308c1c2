#include "devices/cpu/products/siblings.hpp"

#include <map>

#include "graph/graph_copier.hpp"

namespace ferrule::cpu {
namespace {

using Family = std::vector<const Node*>;

bool is_gated(const Node& product) {
  return product.op.as<Fused<ops::MatMul>>()->epilogue.residual == Epilogue::Residual::gate;
}

// Any residual but the gate may not be ready yet when the first of a family runs.
bool may_follow(const Family& family, const Node& product) {
  const auto& op = *product.op.as<Fused<ops::MatMul>>();
  if (!op.has_dense_weights || product.inputs[1].rank() != 2) return false;
  if (!family.empty() && family.front()->inputs[0] != product.inputs[0]) return false;
  if (op.epilogue.residual == Epilogue::Residual::none) return true;
  return is_gated(product) && !family.empty() && product.inputs.back() == family.back()->output() &&
         product.inputs[1].shape() == family.back()->inputs[1].shape();
}

// By their first nodes. Only products that follow one another are joined, so that no result has to
// be kept for much longer.
std::map<const Node*, Family> find_families(const Graph& graph) {
  std::map<const Node*, Family> families;
  Family open;
  for (const Node& node : graph.nodes()) {
    if (!node.op.is<Fused<ops::MatMul>>()) continue;
    if (!may_follow(open, node)) open.clear();
    if (may_follow(open, node)) open.push_back(&node);
    if (open.size() > 1) families[open.front()] = open;
  }
  return families;
}

void join_family(const Family& family, GraphCopier& copier) {
  SiblingProducts siblings;
  Values inputs{family.front()->inputs[0]};
  for (const Node* member : family) {
    siblings.members.push_back(*member->op.as<Fused<ops::MatMul>>());
    inputs.insert(inputs.end(), member->inputs.begin() + 1,
                  member->inputs.end() - (is_gated(*member) ? 1 : 0));
  }
  for (Value& input : inputs) {
    // A later sibling's constants are needed before their turn.
    if (!copier.has_copied(input.node())) copier.copy(input.node());
    input = copier.copy_of(input);
  }
  copier.graph().set_origin(family.front()->origin);
  const Values results = copier.graph().add_node(siblings, inputs);
  for (size_t i = 0; i < family.size(); ++i) copier.replace(family[i]->output(), results[i]);
}

}  // namespace

std::vector<ValueInfo> SiblingProducts::infer(Inputs inputs) const {
  std::vector<ValueInfo> results;
  size_t next = 1;
  for (const Fused<ops::MatMul>& member : members) {
    const std::array pair{&inputs[0], &inputs[next]};
    results.push_back(member.main.infer({pair}));
    next += member.epilogue.has_bias ? 2 : 1;
  }
  return results;
}

std::unique_ptr<Graph> join_siblings(std::unique_ptr<Graph> graph) {
  const std::map<const Node*, Family> families = find_families(*graph);
  if (families.empty()) return graph;
  GraphCopier copier(std::move(graph));
  for (const Node& node : copier.source().nodes()) {
    if (copier.has_copied(node)) continue;
    const auto family = families.find(&node);
    family == families.end() ? copier.copy(node) : join_family(family->second, copier);
  }
  return std::move(copier).finish();
}

}  // namespace ferrule::cpu
