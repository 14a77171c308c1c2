#pragma once

#include <mutex>
#include <set>

#include "devices/hetero/placement.hpp"
#include "devices/hetero/subgraph.hpp"

namespace ferrule::hetero {

/// A graph as parts that run one after another.
struct Pipeline {
  struct Part {
    std::shared_ptr<Executable> executable;
    Wiring wiring;
  };
  std::vector<Part> parts;
  size_t value_count;
  std::vector<size_t> inputs;  // the ids of their values
};

/// Places, cuts and compiles the graphs of one model: its only one, or each of its stages as a run
/// reaches it. It keeps the account of what it has done, and is used from many threads.
class Splitter {
 public:
  /// Throws if an affinity is not among the members.
  Splitter(const TracedModel& model, std::vector<Member> members, Settings settings);

  /// Where the model's nodes would run, with nothing compiled.
  NodeDevices rehearse(const Graph& opening);
  /// A whole model that needs no cut gives one part with the model's own ports, and no wiring.
  Pipeline compile(const Graph& graph);

  /// How many calls it takes to keep every device busy.
  int64_t useful_streams() const;
  Settings settings() const;
  void set_property(const PropertyEntry& entry);

 private:
  const std::vector<Member>& members() const { return placer_.members(); }
  const std::string& owner_of(const Origin& origin) const;
  size_t host() const;
  std::vector<std::vector<size_t>> share_out_outputs(const Dataflow& flow, Partition& parts) const;
  void record(const Dataflow& flow, const Placement& placement);
  void record_members(const Pipeline& pipeline, const Partition& parts,
                      std::span<const ModelCost> costs);
  const NodeDevices& node_devices() const;
  void warn_of_idle_affinities();

  bool is_whole_;
  std::vector<Operation> operations_;
  std::map<const Origin*, const Origin*> owners_;
  /// By node name, the number of a member.
  std::map<std::string, size_t> affinities_;

  mutable std::mutex mutex_;
  Placer placer_;
  Settings settings_;
  std::map<std::string, size_t> working_nodes_;
  mutable std::optional<NodeDevices> node_devices_;  // made when asked for, not for every stage

  /// Those that are not in the opening. They count as the host's until they are placed.
  std::vector<std::string> later_nodes_;
  /// The first work of each graph that has been described.
  std::set<const Origin*> described_;
  int64_t part_count_ = 0;
  /// For each member in use, by its number, the part whose settings stand for it.
  std::vector<std::pair<size_t, std::shared_ptr<Executable>>> in_use_;
  std::vector<std::weak_ptr<Executable>> all_parts_;
};

}  // namespace ferrule::hetero
