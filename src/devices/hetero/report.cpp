#include "devices/hetero/report.hpp"

#include <algorithm>
#include <ranges>

namespace ferrule::hetero {

std::vector<std::string> describe_parts(const Dataflow& flow, const Placement& placement,
                                        std::span<const Member> members) {
  std::vector<std::string> lines;
  for (size_t part = 0; part < placement.parts.device_of.size(); ++part) {
    std::map<std::string, std::vector<std::string>> names_by_reason;
    for (size_t work = 0; work < flow.work().size(); ++work) {
      if (placement.parts.part_of[work] != part) continue;
      std::vector<std::string>& names = names_by_reason[placement.reasons[work]];
      const std::string& name = flow.work()[work]->origin->name;
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
    lines.push_back(fmt::format("Part {} runs on {}.", part + 1,
                                members[placement.parts.device_of[part]].name()));
    for (const auto& [reason, names] : names_by_reason)
      lines.push_back(fmt::format("  {}: {}.", list_names(names), reason));
  }
  return lines;
}

NodeDevices with_idle_nodes(NodeDevices placed, std::span<const Operation> operations,
                            const std::string& fallback) {
  using Names = std::vector<std::string> Operation::*;
  const auto spread = [&](const auto& in_order, Names from, Names to) {
    std::map<std::string, std::string> by_value;
    for (const Operation& operation : in_order) {
      for (const std::string& value : operation.*from) {
        if (by_value.contains(value)) placed.emplace(operation.name, by_value[value]);
      }
      if (!placed.contains(operation.name)) continue;
      for (const std::string& value : operation.*to) by_value[value] = placed[operation.name];
    }
  };
  spread(std::views::reverse(operations), &Operation::outputs, &Operation::inputs);
  spread(operations, &Operation::inputs, &Operation::outputs);
  for (const Operation& operation : operations) placed.emplace(operation.name, fallback);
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
