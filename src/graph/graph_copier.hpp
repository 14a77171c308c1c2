#pragma once

#include <memory>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

/// Makes a graph from another, with the same ports, node by node. A node is deduced again only if
/// what is known of its inputs has changed.
class GraphCopier {
 public:
  explicit GraphCopier(const Graph& source);
  /// It then moves nodes, which allocates nothing. Of a node that has been copied, only the ids of
  /// its values are left.
  explicit GraphCopier(std::unique_ptr<Graph> source);

  const Graph& source() const { return *source_; }
  Graph& graph() const { return *graph_; }

  /// True from the start for the inputs.
  bool has_copied(const Node& node) const { return bool(copies_[node.first_value_id]); }
  Value copy_of(Value original) const { return copies_[original.id()]; }
  /// Adds a node whose inputs have been copied.
  void copy(const Node& node);
  /// Has later nodes read this value of the new graph in the place of `original`.
  void replace(Value original, Value replacement);
  std::unique_ptr<Graph> finish() &&;

 private:
  const Graph* source_;
  std::unique_ptr<Graph> owned_source_;
  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  // Both by the source's value ids.
  Values copies_;
  std::vector<bool> has_other_info_;
};

}  // namespace ferrule
