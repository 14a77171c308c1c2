#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "config/settings.hpp"
#include "graph/source.hpp"
#include "graph/tracer.hpp"
#include "runtime/model_cost.hpp"

namespace ferrule {

/// A model, or a part of one, as devices are given it. It is traced and optimised once, when that
/// is first needed, however many devices ask and from whichever threads.
class TracedModel {
 public:
  TracedModel(std::shared_ptr<const ModelSource> source, std::vector<Port> inputs,
              std::vector<Port> outputs, NodeDevices affinities);
  /// One optimised graph, made from a model's. Its own inputs would not tell the usual lengths, so
  /// it comes with its cost.
  TracedModel(std::unique_ptr<Graph> graph, ModelCost cost, NodeDevices affinities = {});

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  /// Where the user wants nodes to run.
  const NodeDevices& affinities() const { return affinities_; }
  /// The nodes, as the model's author wrote them.
  std::vector<Operation> operations() const;

  /// False if it was made from a graph.
  bool has_script() const { return source_ != nullptr; }
  const Script& script() const { return traced().script; }
  const Opening& opening() const { return traced().opening; }
  /// The opening's, optimised. It is all of the model unless that `is_staged`.
  const Graph& graph() const;
  bool is_staged() const { return has_script() && !opening().is_whole; }
  const ModelCost& cost() const;

 private:
  const TracedScript& traced() const;

  std::shared_ptr<const ModelSource> source_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  NodeDevices affinities_;

  mutable std::recursive_mutex mutex_;
  mutable std::unique_ptr<TracedScript> traced_;
  mutable std::unique_ptr<Graph> graph_;
  mutable std::optional<ModelCost> cost_;
};

using SharedModel = std::shared_ptr<const TracedModel>;

}  // namespace ferrule
