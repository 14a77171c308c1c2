#include "devices/cpu/siblings.hpp"

#include <map>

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
    if (node.op.as<Fused<ops::MatMul>>() == nullptr) continue;
    if (!may_follow(open, node)) open.clear();
    if (may_follow(open, node)) open.push_back(&node);
    if (open.size() > 1) families[open.front()] = open;
  }
  return families;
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

std::unique_ptr<Graph> join_siblings(const Graph& graph) {
  const std::map<const Node*, Family> families = find_families(graph);
  auto joined = std::make_unique<Graph>();
  Values copies(graph.value_count());
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    copies[graph.inputs()[i].id()] = joined->add_input(graph.input_ports()[i]);
  }
  // A later sibling's constants are needed before their turn.
  const auto copy_of = [&](Value value) {
    Value& copy = copies[value.id()];
    return copy ? copy : copy = joined->add_constant(value.constant());
  };

  for (const Node& node : graph.nodes()) {
    if (copies[node.first_value_id]) continue;
    joined->set_origin(node.origin);
    const auto family = families.find(&node);
    Values inputs, originals;
    SiblingProducts siblings;
    if (family == families.end()) {
      inputs = node.inputs;
      for (size_t i = 0; i < node.outputs.size(); ++i) originals.push_back(node.output(i));
    } else {
      inputs = {node.inputs[0]};
      for (const Node* member : family->second) {
        siblings.members.push_back(*member->op.as<Fused<ops::MatMul>>());
        inputs.insert(inputs.end(), member->inputs.begin() + 1,
                      member->inputs.end() - (is_gated(*member) ? 1 : 0));
        originals.push_back(member->output());
      }
    }
    std::ranges::transform(inputs, inputs.begin(), copy_of);
    const Values results = joined->add_node(family == families.end() ? node.op : siblings, inputs);
    for (size_t i = 0; i < results.size(); ++i) copies[originals[i].id()] = results[i];
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    joined->add_output(graph.output_names()[i], copies[graph.outputs()[i].id()]);
  }
  return joined;
}

}  // namespace ferrule::cpu
