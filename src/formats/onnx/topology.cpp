#include "formats/onnx/topology.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>
#include <utility>

#include "graph/graph.hpp"

namespace ferrule::onnx {
namespace {

std::string describe(const OnnxNode& node) { return Origin{node.name, node.op_type}.describe(); }

// The values that a subgraph takes from the graphs around it.
NameSet outer_names(const ModelBuilder& graph) {
  NameSet names;
  for (const Port& output : graph.outputs) names.insert(output.get_any_name());
  for (const OnnxNode& node : graph.nodes) names.merge(names_read_by(node));
  for (const Port& input : graph.inputs) names.erase(input.get_any_name());
  for (const auto& [name, weight] : graph.weights) names.erase(name);
  for (const OnnxNode& node : graph.nodes) {
    for (const std::string& output : node.outputs) names.erase(output);
  }
  names.erase("");
  return names;
}

void visit_names_read_by(const OnnxNode& node, const auto& visit) {
  for (const std::string& input : node.inputs) {
    if (!input.empty()) visit(input);
  }
  for (const ModelBuilder* subgraph : subgraphs_of(node)) {
    std::ranges::for_each(outer_names(*subgraph), visit);
  }
}

}  // namespace

NameSet names_read_by(const OnnxNode& node) {
  NameSet names;
  visit_names_read_by(node, [&](std::string_view name) { names.insert(name); });
  return names;
}

std::vector<const ModelBuilder*> subgraphs_of(const OnnxNode& node) {
  std::vector<const ModelBuilder*> subgraphs;
  for (const auto& [name, attribute] : node.attributes) {
    const auto* subgraph = std::get_if<Subgraph>(&attribute);
    if (subgraph != nullptr && *subgraph != nullptr) subgraphs.push_back(subgraph->get());
  }
  return subgraphs;
}

void name_nodes(std::vector<OnnxNode>& nodes) {
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<std::string_view> taken(nodes.size(), &memory);
  std::vector<size_t> unnamed;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].name.empty() || !taken.insert(nodes[i].name).second) unnamed.push_back(i);
  }
  for (const size_t i : unnamed) {
    std::string& name = nodes[i].name;
    name = fmt::format("{}_{}", name.empty() ? nodes[i].op_type : name, i);
    while (!taken.insert(name).second) name += '_';
  }
}

Topology::Topology(const ModelBuilder& model, Nesting nesting) : dependencies_(model.nodes.size()) {
  const std::vector<OnnxNode>& nodes = model.nodes;
  producers_.reserve(nodes.size() + model.weights.size());
  if (nesting == Nesting::subgraph) {
    for (const std::string_view name : outer_names(model)) define(name, std::nullopt);
  }
  for (const Port& input : model.inputs) define(input.get_any_name(), std::nullopt);
  for (const auto& [name, weight] : model.weights) define(name, std::nullopt);
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].outputs) {
      if (!output.empty()) define(output, i);
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    visit_names_read_by(nodes[i], [&](std::string_view name) {
      const auto found = producers_.find(name);
      if (found == producers_.end())
        fail("{} reads '{}', which nothing defines", describe(nodes[i]), name);
      if (found->second) dependencies_[i].push_back(*found->second);
    });
  }
  for (const Port& output : model.outputs) {
    require(defines(output.get_any_name()), "nothing defines the output '{}'",
            output.get_any_name());
  }
  sort(nodes);
}

void Topology::define(std::string_view value, std::optional<size_t> producer) {
  require(!value.empty(), "an input or a weight has no name");
  require(producers_.emplace(value, producer).second, "the value '{}' is defined twice", value);
}

// Depth first from each node in turn, so an order that is already right stays as it is.
void Topology::sort(const std::vector<OnnxNode>& nodes) {
  enum class State : uint8_t { unseen, open, placed };
  std::vector<State> states(nodes.size());
  std::vector<size_t> stack;
  for (size_t node = nodes.size(); node-- > 0;) stack.push_back(node);
  while (!stack.empty()) {
    const size_t node = stack.back();
    if (states[node] == State::unseen) {
      states[node] = State::open;
      for (const size_t dependency : dependencies_[node]) {
        if (states[dependency] == State::open) fail("{} is part of a cycle", describe(nodes[node]));
        stack.push_back(dependency);
      }
    } else {
      if (std::exchange(states[node], State::placed) == State::open) order_.push_back(node);
      stack.pop_back();
    }
  }
}

std::vector<size_t> Topology::needed_by(const std::vector<std::string>& values) const {
  std::vector<bool> is_needed(order_.size());
  for (const std::string& value : values) {
    require(defines(value), "the model has no value named '{}'", value);
    if (const auto producer = producers_.at(value)) is_needed[*producer] = true;
  }
  for (const size_t node : std::views::reverse(order_)) {
    if (!is_needed[node]) continue;
    for (const size_t dependency : dependencies_[node]) is_needed[dependency] = true;
  }
  std::vector<size_t> needed = order_;
  erase_if(needed, [&](size_t node) { return !is_needed[node]; });
  return needed;
}

}  // namespace ferrule::onnx
