#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

/// How often each value of the graph that is being built will be used.
class Uses {
 public:
  /// True if one node reads `value`, once, and it is not an output: fusing it repeats no work.
  /// A rule that ignores this is still right, because what others read is kept.
  bool is_single(Value value) const { return count(value) <= 1; }
  int count(Value value) const { return value.id() < counts_.size() ? counts_[value.id()] : 0; }
  void add(Value value, int count);

 private:
  std::vector<int> counts_;
};

/// Looks at `root` and what leads to it, and returns an equal value that is better, or none.
using Rule = Value (*)(Value root, const Uses& uses);

/// Applies the rules from the inputs down until none applies, or for a few dozen sweeps. The result
/// has no dead nodes, and no two that are the same. What a rule adds keeps the origin of the node
/// that it replaces.
std::unique_ptr<Graph> rewrite(const Graph& graph, std::span<const Rule> rules);
/// The same, but it takes the nodes instead of copying them.
std::unique_ptr<Graph> rewrite(std::unique_ptr<Graph> graph, std::span<const Rule> rules);

/// False if `part` is certainly repeated to make up `whole`.
bool may_fill(Value part, Value whole);
/// True for a constant that, broadcast with `whole`, varies along that axis of it at most.
bool varies_only_along(int64_t axis, Value part, Value whole);

}  // namespace ferrule
