#pragma once

#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule::hetero {

/// A graph as HETERO cuts it. Weights and shape arithmetic are on no device: each part has its
/// own copy of those that it needs. The other nodes are its work, and are numbered in the graph's
/// order.
class Dataflow {
 public:
  /// In place of a work's number: the model's caller, who gives its inputs and takes its outputs.
  static constexpr size_t kCaller = SIZE_MAX;

  struct Edge {
    Value value;
    size_t from;
    size_t to;
    /// Otherwise only its shape is needed.
    bool carries_elements;
  };

  explicit Dataflow(const Graph& graph);

  const Graph& graph() const { return graph_; }
  std::span<const Node* const> work() const { return work_; }
  /// In the order of `to`.
  std::span<const Edge> edges() const { return edges_; }
  bool is_copied(Value value) const { return is_copied_[value.id()]; }
  /// `kCaller` for a value that no work makes.
  size_t maker_of(size_t value_id) const { return makers_[value_id]; }

 private:
  const Graph& graph_;
  std::vector<bool> is_copied_;
  std::vector<size_t> makers_;  // by value id
  std::vector<const Node*> work_;
  std::vector<Edge> edges_;
};

}  // namespace ferrule::hetero
