#include "support.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace ferrule::ort {
namespace {

std::vector<Refusal> at_the_border(const Piece& piece) {
  std::set<std::string> stuck;
  for (const ValueInfos* values : {&piece.inputs, &piece.outputs}) {
    for (const Ort::ConstValueInfo& value : *values) {
      if (!can_cross(value)) stuck.insert(value.GetName());
    }
  }
  std::vector<Refusal> refusals;
  for (const Ort::ConstNode& node : stuck.empty() ? Nodes() : piece.nodes) {
    for (const ValueInfos& values : {values_read_by(node), values_made_by(node)}) {
      for (const Ort::ConstValueInfo& value : values) {
        if (!stuck.contains(value.GetName())) continue;
        refusals.push_back({node, fmt::format("a provider cannot pass a value of the type of '{}'",
                                              value.GetName())});
      }
    }
  }
  return refusals;
}

}  // namespace

Support::Support(Ort::ConstGraph graph, const Target& target) : graph_(graph), target_(target) {
  for (const Ort::ConstValueInfo& output : graph.GetOutputs()) ++reads_[output.GetName()];
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    for (const Ort::ConstValueInfo& value : values_read_by(node)) ++reads_[value.GetName()];
  }
}

Piece Support::cut(const Nodes& group) const {
  Piece piece{graph_, group};
  std::map<std::string, int> inner_reads;
  for (const Ort::ConstNode& node : group) {
    for (const Ort::ConstValueInfo& value : values_read_by(node)) {
      const auto [entry, is_new] = inner_reads.try_emplace(value.GetName());
      ++entry->second;
      if (is_new && !value.IsConstantInitializer()) piece.inputs.push_back(value);
    }
    for (const Ort::ConstValueInfo& value : values_made_by(node)) inner_reads[value.GetName()] = 0;
  }
  for (const Ort::ConstNode& node : group) {
    for (const Ort::ConstValueInfo& value : values_made_by(node)) {
      const auto all = reads_.find(value.GetName());
      if (all != reads_.end() && all->second > inner_reads[all->first]) {
        piece.outputs.push_back(value);
      }
    }
  }
  return piece;
}

// Throws if some node cannot be read or lowered.
std::vector<Refusal> Support::ask_target(const Piece& piece) const {
  const std::shared_ptr<Model> model = import_model(piece, target_.options, Ownership::borrowed);
  const std::vector<Operation> operations = model->get_ops();
  std::vector<Refusal> refusals;
  for (size_t i = 0; i < operations.size(); ++i) {
    if (operations[i].supported) continue;
    refusals.push_back({piece.nodes[i], "Ferrule lacks the operator, or one in its subgraphs"});
  }
  if (!refusals.empty()) return refusals;

  std::vector<std::string> outputs;
  for (const Port& output : model->outputs()) outputs.push_back(output.get_any_name());
  model->select_outputs(outputs);  // which lowers the nodes
  const std::map<std::string, std::string> devices = target_.query(model);
  for (size_t i = 0; i < operations.size(); ++i) {
    if (devices.contains(operations[i].name)) continue;
    // Later ones may be refused only because they follow this one.
    return {{piece.nodes[i], target_.options.device + " cannot run it"}};
  }
  return {};
}

// The last node of the shortest start of the group that fails.
Refusal Support::find_faulty_node(const Nodes& group, std::string reason) const {
  const auto is_sound = [&](const Ort::ConstNode& last) {
    try {
      const Piece start = cut({group.data(), &last + 1});
      if (!start.outputs.empty()) ask_target(start);
      return true;
    } catch (const std::exception& error) {
      reason = error.what();
      return false;
    }
  };
  const auto faulty = std::partition_point(group.begin(), group.end() - 1, is_sound);
  return {*faulty, std::move(reason)};
}

std::vector<Refusal> Support::refusals(const Nodes& group) const {
  const Piece piece = cut(group);
  if (piece.outputs.empty()) return {{group.back(), "nothing reads its outputs"}};
  try {
    const std::vector<Refusal> refusals = ask_target(piece);
    return refusals.empty() ? at_the_border(piece) : refusals;
  } catch (const std::exception& error) {
    return {find_faulty_node(group, error.what())};
  }
}

bool Support::runs_parent() const try {
  const Ort::ConstNode parent = graph_.GetParentNode();
  if (parent == nullptr) return false;
  Piece piece = cut({parent});
  piece.outputs = values_made_by(parent);
  return ask_target(piece).empty();
} catch (const std::exception&) {
  return false;
}

}  // namespace ferrule::ort
