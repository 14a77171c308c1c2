#pragma once

#include <functional>
#include <string>
#include <vector>

#include "devices/hetero/partition.hpp"
#include "devices/virtual/virtual_device.hpp"

namespace ferrule::hetero {

/// Where a graph's work runs, and why.
struct Placement {
  Partition parts;
  std::vector<std::string> reasons;  // by work
};

/// Decides which of HETERO's members runs each node. All the work of one of the model's nodes goes
/// to the same.
class Placer {
 public:
  /// The member that the user wants a node on.
  using Affinity = std::function<std::optional<size_t>(const Origin&)>;

  Placer(std::vector<Member> members, Affinity affinity)
      : members_(std::move(members)), affinity_(std::move(affinity)) {}

  const std::vector<Member>& members() const { return members_; }
  /// From now on, a member takes only the weights that its memory has room for. Those of `flow`
  /// are shared out by the sizes of the memories, if all together are too small.
  void limit_by_memory(const Dataflow& flow);
  /// `is_whole` says that the graph is all of a model. Throws if a node has nowhere to go.
  Placement place(const Dataflow& flow, bool is_whole);

 private:
  class Attempt;

  std::vector<Member> members_;
  Affinity affinity_;
  /// The bytes of weights that each member can still take.
  std::vector<double> room_ = std::vector(members_.size(), std::numeric_limits<double>::infinity());
};

/// What the work in a group asks of a device, with what crosses the group's border as its ports.
/// `groups` has a number below `count` for each work, and `whole` is the cost of the graph.
std::vector<ModelCost> costs_of_groups(const Dataflow& flow, const ModelCost& whole,
                                       std::span<const size_t> groups, size_t count);

}  // namespace ferrule::hetero
