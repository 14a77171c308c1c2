#include "devices/hetero/report.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>

namespace ferrule::hetero {

std::vector<std::string> describe_parts(const Dataflow& flow, const Placement& placement,
                                        std::span<const Member> members) {
  using Names = std::vector<std::string>;
  std::vector<std::map<std::string, Names>> names_by_reason(placement.parts.device_of.size());
  std::set<std::pair<size_t, const Origin*>> listed;
  for (size_t work = 0; work < flow.work().size(); ++work) {
    const size_t part = placement.parts.part_of[work];
    const Origin& origin = *flow.work()[work]->origin;
    if (listed.emplace(part, &origin).second)
      names_by_reason[part][placement.reasons[work]].push_back(origin.name);
  }
  std::vector<std::string> lines;
  for (size_t part = 0; part < names_by_reason.size(); ++part) {
    lines.push_back(fmt::format("Part {} runs on {}.", part + 1,
                                members[placement.parts.device_of[part]].name()));
    for (const auto& [reason, names] : names_by_reason[part])
      lines.push_back(fmt::format("  {}: {}.", list_names(names), reason));
  }
  return lines;
}

NodeDevices with_idle_nodes(NodeDevices placed, std::span<const Operation> operations,
                            const std::string& fallback) {
  using Names = std::vector<std::string> Operation::*;
  const auto spread = [&](const auto& in_order, Names from, Names to) {
    std::unordered_map<std::string_view, const std::string*> by_value;
    for (const Operation& operation : in_order) {
      for (const std::string& value : operation.*from) {
        if (by_value.contains(value)) placed.try_emplace(operation.name, *by_value[value]);
      }
      const auto device = placed.find(operation.name);
      if (device == placed.end()) continue;
      for (const std::string& value : operation.*to) by_value[value] = &device->second;
    }
  };
  spread(std::views::reverse(operations), &Operation::outputs, &Operation::inputs);
  spread(operations, &Operation::inputs, &Operation::outputs);
  for (const Operation& operation : operations) placed.try_emplace(operation.name, fallback);
  return placed;
}

std::string list_names(std::span<const std::string> names) {
  constexpr size_t most = 6;
  std::vector<std::string> quoted;
  for (const std::string& name : names.first(std::min(names.size(), most)))
    quoted.push_back(fmt::format("{:?}", name));
  return names.size() <= most ? join(quoted)
                              : fmt::format("{} and {} more, up to {:?}", join(quoted),
                                            names.size() - most, names.back());
}

}  // namespace ferrule::hetero
