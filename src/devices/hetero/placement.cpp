#include "devices/hetero/placement.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "graph/encoded_weights.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::hetero {
namespace {

// OpenVINO's allowance for all that a device holds besides the weights.
constexpr double kMemoryPerWeight = 1.2;

/// Sets of numbers that can be merged. Each set is known by one of its numbers.
class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  void merge(size_t a, size_t b) { parents_[find(a)] = find(b); }
  std::vector<size_t> by_number() && {
    for (size_t i = 0; i < parents_.size(); ++i) parents_[i] = find(i);
    return std::move(parents_);
  }

 private:
  size_t find(size_t i) {
    while (parents_[i] != i) i = parents_[i] = parents_[parents_[i]];
    return i;
  }

  std::vector<size_t> parents_;
};

// An encoded one counts as decoded, which is how a GPU keeps it.
bool is_weight(Value value) { return value.constant() || is_encoded_weight(value); }

}  // namespace

/// The placing of one graph.
class Placer::Attempt {
 public:
  Attempt(Placer& placer, const Dataflow& flow)
      : placer_(placer),
        members_(placer.members_),
        flow_(flow),
        model_(rewrite(flow.graph(), {}), ModelCost::of(flow.graph())),
        held_(members_.size()) {
    for (const Member& member : members_) runnable_.push_back(member.query(model_));
    std::map<const Origin*, size_t> numbers;
    for (const Node* node : flow.work()) {
      const auto [entry, is_new] = numbers.emplace(node->origin.get(), units_.size());
      if (is_new) units_.push_back({*node->origin, placer.affinity_(*node->origin)});
      units_[entry->second].work.push_back(unit_of_.size());
      unit_of_.push_back(entry->second);
    }
  }

  Placement place(bool is_whole) && {
    for (Unit& unit : units_) unit.affinity ? follow_affinity(unit) : choose_first_able(unit);
    Placement result{cut()};
    // A model that needs no cut runs where the user's order says.
    if (!is_whole || result.parts.device_of.size() > 1) {
      while (dissolve_islands(result.parts)) result.parts = cut();
    }
    for (const size_t unit : unit_of_) result.reasons.push_back(units_[unit].reason);
    return result;
  }

 private:
  /// The work of one of the model's nodes.
  struct Unit {
    const Origin& origin;
    std::optional<size_t> affinity;
    std::vector<size_t> work = {};
    size_t device = 0;
    std::string reason = {};
  };

  bool can_run(size_t device, const Unit& unit) const {
    return runnable_[device].contains(unit.origin.name);
  }

  void follow_affinity(Unit& unit) {
    const size_t device = unit.affinity.value();
    require(can_run(device, unit), "{} has the affinity {}, which cannot run it",
            unit.origin.describe(), members_[device].name());
    assign(unit, device, "their affinity");
  }

  void choose_first_able(Unit& unit) {
    std::vector<size_t> able;
    for (size_t device = 0; device < members_.size(); ++device) {
      if (can_run(device, unit)) able.push_back(device);
    }
    require(!able.empty(), "no device in the list can run {}; the CPU can", unit.origin.describe());
    // The last takes what is left. One that has overflowed takes no more, which would add cuts.
    const auto chosen = std::find_if(able.begin(), able.end() - 1, [&](size_t device) {
      double& room = placer_.room_[device];
      if (new_weights(unit, device) > room) room = -1;
      return room >= 0;
    });
    std::vector<std::string> obstacles;
    obstacles.reserve(*chosen);
    for (size_t device = 0; device < *chosen; ++device) {
      obstacles.push_back(members_[device].name() + (can_run(device, unit)
                                                         ? " has no room for more weights"
                                                         : " cannot run " + unit.origin.type));
    }
    assign(unit, *chosen, obstacles.empty() ? "it is first in the list" : join(obstacles));
  }

  Values weights_of(const Unit& unit) const {
    Values weights;
    for (const size_t work : unit.work) {
      std::ranges::copy_if(flow_.work()[work]->inputs, std::back_inserter(weights), is_weight);
    }
    return weights;
  }

  double new_weights(const Unit& unit, size_t device) const {
    double bytes = 0;
    for (const Value weight : weights_of(unit))
      bytes += held_[device].contains(weight.id()) ? 0 : usual_bytes(weight);
    return bytes;
  }

  void assign(Unit& unit, size_t device, std::string reason) {
    placer_.room_[device] -= new_weights(unit, device);
    for (const Value weight : weights_of(unit)) held_[device].insert(weight.id());
    unit.device = device;
    unit.reason = std::move(reason);
  }

  Partition cut() const {
    std::vector<size_t> devices;
    devices.reserve(unit_of_.size());
    for (const size_t unit : unit_of_) devices.push_back(units_[unit].device);
    return partition(flow_, devices);
  }

  // An island is work that hangs together within a part. Each is known by one work's number.
  std::vector<size_t> find_islands(const Partition& parts) const {
    DisjointSets islands(unit_of_.size());
    for (const Dataflow::Edge& edge : flow_.edges()) {
      if (edge.from != Dataflow::kCaller && edge.to != Dataflow::kCaller &&
          parts.part_of[edge.from] == parts.part_of[edge.to]) {
        islands.merge(edge.from, edge.to);
      }
    }
    for (const Unit& unit : units_) {
      for (const size_t work : unit.work) islands.merge(work, unit.work.front());
    }
    return std::move(islands).by_number();
  }

  bool dissolve_islands(const Partition& parts) {
    const std::vector<size_t> islands = find_islands(parts);
    const auto costs = costs_of_groups(flow_, model_.cost(), islands, islands.size());
    std::map<size_t, std::vector<Unit*>> units;
    for (Unit& unit : units_) units[islands[unit.work.front()]].push_back(&unit);
    bool has_moved = false;
    for (const auto& [island, own] : units) has_moved |= dissolve(own, costs[island]);
    return has_moved;
  }

  // The user's order says which device is faster, and no estimate overrules that. But however fast
  // it is, it cannot save more than all the time that a later one would take.
  bool dissolve(const std::vector<Unit*>& island, const ModelCost& cost) {
    if (std::ranges::any_of(island, [](const Unit* unit) { return unit->affinity.has_value(); }))
      return false;
    const size_t device = island.front()->device;
    const double transfers = members_[device].forecast({.port_bytes = cost.port_bytes}).latency;
    for (size_t later = device + 1; later < members_.size(); ++later) {
      if (!std::ranges::all_of(island, [&](const Unit* unit) { return can_run(later, *unit); }))
        continue;
      const double work = members_[later].forecast(cost).latency;
      if (work >= transfers) continue;
      const std::string reason = fmt::format(
          "the transfers to and from {} would take {:.1f} us, and the work takes {:.1f} us",
          members_[device].name(), transfers * 1e6, work * 1e6);
      for (Unit* unit : island) assign(*unit, later, reason);
      return true;
    }
    return false;
  }

  Placer& placer_;
  const std::vector<Member>& members_;
  const Dataflow& flow_;
  TracedModel model_;
  std::vector<NodeDevices> runnable_;   // by member
  std::vector<std::set<size_t>> held_;  // by member, the ids of its weights
  std::vector<Unit> units_;
  std::vector<size_t> unit_of_;  // by work
};

void Placer::limit_by_memory(const Dataflow& flow) {
  for (size_t i = 0; i < members_.size(); ++i) {
    if (const auto memory = members_[i].describe().find(device::memory_bytes.name()))
      room_[i] = static_cast<double>(memory->as<int64_t>()) / kMemoryPerWeight;
  }
  double weights = 0;
  std::set<size_t> seen;
  for (const Node* node : flow.work()) {
    for (const Value input : node->inputs) {
      if (is_weight(input) && seen.insert(input.id()).second) weights += usual_bytes(input);
    }
  }
  const double shortage = std::max(weights / std::reduce(room_.begin(), room_.end()), 1.0);
  for (double& room : room_) room *= shortage;
}

Placement Placer::place(const Dataflow& flow, bool is_whole) {
  return Attempt(*this, flow).place(is_whole);
}

std::vector<ModelCost> costs_of_groups(const Dataflow& flow, const ModelCost& whole,
                                       std::span<const size_t> groups, size_t count) {
  std::vector costs(count, ModelCost{.is_nominal = whole.is_nominal});
  const auto group_of = [&](size_t work) {
    return work == Dataflow::kCaller ? work : groups[work];
  };
  for (const ModelCost::Step& step : whole.steps) {
    const size_t group = group_of(flow.maker_of(step.value));
    if (group != Dataflow::kCaller) costs[group].steps.push_back(step);
  }
  std::set<std::pair<size_t, size_t>> ports;  // a group, and a value's id
  for (const Dataflow::Edge& edge : flow.edges()) {
    if (!edge.carries_elements || group_of(edge.from) == group_of(edge.to)) continue;
    for (const size_t group : {group_of(edge.from), group_of(edge.to)}) {
      if (group != Dataflow::kCaller && ports.emplace(group, edge.value.id()).second)
        costs[group].port_bytes += usual_bytes(edge.value);
    }
  }
  return costs;
}

}  // namespace ferrule::hetero
