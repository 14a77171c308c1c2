#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "graph/source.hpp"
#include "graph/tracer.hpp"
#include "runtime/model_cost.hpp"

namespace ferrule {

/// From the names of a model's nodes to those of devices.
using NodeDevices = std::map<std::string, std::string>;

/// A model, or a part of one, as devices are given it. It is traced and optimised once, when that
/// is first needed, however many devices ask and from whichever threads.
class TracedModel {
 public:
  TracedModel(std::shared_ptr<const ModelSource> source, std::vector<Port> inputs,
              std::vector<Port> outputs, NodeDevices affinities);
  /// One optimised graph.
  explicit TracedModel(std::unique_ptr<Graph> graph);

  /// The same model for other shapes, to be traced anew. Only if it `has_script`.
  std::shared_ptr<const TracedModel> with_inputs(std::vector<Port> inputs) const;
  /// Some of its instructions, with ports for the parameters and results of their routine.
  std::shared_ptr<const TracedModel> part(Script script, std::vector<Port> inputs,
                                          std::vector<Port> outputs) const;

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  /// Where the user wants nodes to run.
  const NodeDevices& affinities() const { return affinities_; }
  /// The nodes, as the model's author wrote them.
  std::vector<Operation> operations() const;

  /// False if it was made from a graph.
  bool has_script() const { return source_ != nullptr; }
  const Script& script() const;
  const Opening& opening() const;
  /// The opening's, optimised. It is all of the model unless that `is_staged`.
  const Graph& graph() const;
  bool is_staged() const { return has_script() && !opening().is_whole; }
  const ModelCost& cost() const;

 private:
  std::shared_ptr<const ModelSource> source_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  NodeDevices affinities_;
  bool is_part_ = false;

  mutable std::recursive_mutex mutex_;
  mutable std::optional<Script> script_;
  mutable std::optional<Opening> opening_;
  mutable std::unique_ptr<Graph> graph_;
  mutable std::optional<ModelCost> cost_;
};

using SharedModel = std::shared_ptr<const TracedModel>;

}  // namespace ferrule
