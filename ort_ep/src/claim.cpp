#include "claim.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>

#include "context.hpp"

namespace ferrule::ort {
namespace {

using NodeIds = std::set<size_t>;

class ValueSet {
 public:
  void add(const ValueInfos& values) { values_.insert(values.begin(), values.end()); }
  bool has(Ort::ConstValueInfo value) const { return values_.contains(value); }
  bool has_any(const ValueInfos& values) const {
    return std::ranges::any_of(values, [&](Ort::ConstValueInfo value) { return has(value); });
  }

 private:
  std::unordered_set<const OrtValueInfo*> values_;
};

/// A partition, and the nodes that have to wait for it.
struct Wave {
  Nodes group;
  Nodes later;
};

// The group takes every node that does not depend on it by way of one that is `left` to others.
Wave first_wave(const Nodes& nodes, const NodeIds& left) {
  Wave wave;
  ValueSet made_by_group, made_later;
  for (const Ort::ConstNode& node : nodes) {
    const ValueInfos reads = values_read_by(node);
    const bool is_left = left.contains(node.GetId());
    if (made_later.has_any(reads) || (is_left && made_by_group.has_any(reads))) {
      wave.later.push_back(node);
      made_later.add(values_made_by(node));
    } else if (!is_left) {
      wave.group.push_back(node);
      made_by_group.add(values_made_by(node));
    }
  }
  return wave;
}

// A weight that is computed, as by DequantizeLinear, is a constant only to the partition that
// computes it. So those that only later partitions read are put off.
void postpone_constants(Wave& wave, const NodeIds& left) {
  ValueSet constants, needed_now, needed_later;
  for (const Ort::ConstNode& node : wave.group) {
    const auto is_constant = [&](Ort::ConstValueInfo value) {
      return value.IsConstantInitializer() || constants.has(value);
    };
    if (std::ranges::all_of(values_read_by(node), is_constant)) constants.add(values_made_by(node));
  }
  for (const Ort::ConstNode& node : wave.later) {
    (left.contains(node.GetId()) ? needed_now : needed_later).add(values_read_by(node));
  }
  Nodes kept, postponed;
  for (const Ort::ConstNode& node : std::views::reverse(wave.group)) {
    const ValueInfos made = values_made_by(node);
    const bool waits =
        constants.has_any(made) && needed_later.has_any(made) && !needed_now.has_any(made);
    (waits ? postponed : kept).push_back(node);
    (waits ? needed_later : needed_now).add(values_read_by(node));
  }
  wave.group.assign(kept.rbegin(), kept.rend());
  wave.later.insert(wave.later.begin(), postponed.rbegin(), postponed.rend());
}

}  // namespace

bool is_subgraph(Ort::ConstGraph graph) {
  // ONNX Runtime 1.23 names no parent.
  const auto captures = [](Ort::ConstNode node) {
    return std::ranges::any_of(values_read_by(node), &Ort::ConstValueInfo::IsFromOuterScope);
  };
  return graph.GetParentNode() != nullptr || std::ranges::any_of(graph.GetNodes(), captures);
}

Claim make_claim(Ort::ConstGraph graph, const Target& target) {
  const Support support(graph, target);
  // Subgraphs are offered first, and a node can be taken whole only if they are still untouched.
  if (host_release >= kReleaseWithCaptures && support.runs_parent()) return {};
  // An EPContext model has nodes only for the partitions of its main graph.
  if ((host_release < kReleaseWithPartitionsInSubgraphs || target.options.context.is_written) &&
      is_subgraph(graph))
    return {};

  Claim claim;
  NodeIds left;
  const auto leave = [&](const Refusal& refusal) {
    if (left.insert(refusal.node.GetId()).second) claim.refusals.push_back(refusal);
  };
  Nodes pending = graph.GetNodes();
  for (const Ort::ConstNode& node : pending) {
    if (!node.GetEpName().empty()) {
      left.insert(node.GetId());
    } else if (is_context(node)) {
      left.insert(node.GetId());
      claim.partitions.push_back({node});
    } else if (host_release < kReleaseWithCaptures && !node.GetSubgraphs().empty()) {
      leave({node, "taking a node with subgraphs needs ONNX Runtime 1.27"});
    }
  }
  while (true) {
    Wave wave = first_wave(pending, left);
    if (wave.group.empty()) return claim;
    postpone_constants(wave, left);
    const std::vector<Refusal> refusals = support.refusals(wave.group);
    std::ranges::for_each(refusals, leave);
    if (!refusals.empty()) continue;
    claim.partitions.push_back(std::move(wave.group));
    pending = std::move(wave.later);
  }
}

}  // namespace ferrule::ort
