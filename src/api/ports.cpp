#include "api/ports.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace ferrule {

PortIndex index_ports(const std::vector<Port>& ports) {
  PortIndex index;
  for (size_t i = 0; i < ports.size(); ++i) index.emplace(ports[i].get_any_name(), i);
  for (size_t i = 0; i < ports.size(); ++i) {
    for (const std::string& alias : ports[i].get_labels().aliases) index.emplace(alias, i);
  }
  return index;
}

std::vector<std::string> Ports::names() const {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::get_any_name);
  return names;
}

std::optional<size_t> Ports::find(std::string_view name) const {
  if (by_name != nullptr) {
    const auto entry = by_name->find(name);
    return entry == by_name->end() ? std::nullopt : std::optional(entry->second);
  }
  auto found = std::ranges::find(ports, name, &Port::get_any_name);
  if (found == ports.end()) {
    found = std::ranges::find_if(ports, [&](const Port& port) { return port.has_alias(name); });
  }
  return found == ports.end() ? std::nullopt : std::optional<size_t>(found - ports.begin());
}

std::optional<size_t> Ports::find(std::string_view name, size_t likely) const {
  return likely < ports.size() && ports[likely].get_any_name() == name ? likely : find(name);
}

size_t Ports::index_of(std::string_view name) const {
  if (const auto index = find(name)) return *index;
  fail("the model has no {} '{}'; its {}s are: {}", kind, name, kind, join(names()));
}

size_t Ports::checked(size_t index) const {
  require(index < ports.size(), "the model has no {} {}; it has {}", kind, index, ports.size());
  return index;
}

size_t Ports::only() const {
  if (ports.size() == 1) return 0;
  fail("the model has {} {}s, so say which is meant: {}", ports.size(), kind, join(names()));
}

}  // namespace ferrule
