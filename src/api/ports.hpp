#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/port.hpp"

namespace ferrule {

/// Positions, by name and by alias.
using PortIndex = std::map<std::string, size_t, std::less<>>;
PortIndex index_ports(const std::vector<Port>& ports);

/// A model's inputs or its outputs, for finding one and saying what there is when that fails.
struct Ports {
  const std::vector<Port>& ports;
  std::string_view kind;  // "input" or "output"
  /// Optional. Without one, a call that names each of many inputs takes their number squared.
  const PortIndex* by_name = nullptr;

  std::vector<std::string> names() const;
  std::optional<size_t> find(std::string_view name) const;
  /// The same, but it looks at one place first.
  std::optional<size_t> find(std::string_view name, size_t likely) const;
  size_t index_of(std::string_view name) const;
  size_t checked(size_t index) const;
  /// 0, if there is exactly one.
  size_t only() const;
};

}  // namespace ferrule
