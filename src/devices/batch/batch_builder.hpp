#pragma once

#include <memory>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule::batch {

/// Builds a graph for any number of requests from the graph for one. The requests' inputs have the
/// same shapes, so each value of the original is one of these:
///
/// - shared: the same for all, since it follows from constants and shapes;
/// - stacked: each request's own, along a new first axis;
/// - joined: each request's own, end to end along an axis that it has.
///
/// The last two differ only by a view, and either is made from the other when it is asked for.
class BatchBuilder {
 public:
  /// Adds the inputs, stacked.
  explicit BatchBuilder(const Graph& original);

  Graph& graph() { return *graph_; }
  /// Of the requests, as a vector of one element.
  Value count() const { return count_; }
  /// What a length of the original is in the new graph.
  Dim translate(const Dim& length) const;

  bool is_shared(Value original) const { return bool(forms_[original.id()].shared); }
  Value shared(Value original) const { return forms_[original.id()].shared; }
  /// These repeat a shared value for each request.
  Value stacked(Value original);
  Value joined(Value original, int64_t axis = 0);

  void set_shared(Value original, Value value) { forms_[original.id()].shared = value; }
  void set_stacked(Value original, Value value) { forms_[original.id()].stacked = value; }
  void set_joined(Value original, Value value, int64_t axis = 0);

 private:
  struct Forms {
    Value shared;
    Value stacked;
    Value joined;  // along axis 0
  };

  Value join(Value stack, int64_t axis);
  Value split(Value joined, int64_t axis);

  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  Value count_;
  std::vector<Forms> forms_;  // by the original's value ids
};

/// The same elements, with axis `from` moved so that it is axis `to`.
Value move_axis(Value x, int64_t from, int64_t to);

}  // namespace ferrule::batch
