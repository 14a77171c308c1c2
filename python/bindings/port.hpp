#pragma once

#include <vector>

#include "bindings.hpp"
#include "ferrule/port.hpp"

namespace ferrule::python {

/// Python's Port. That of a Model follows the model as it changes, and can change it.
struct PortHandle {
  /// As it was when it was last seen.
  Port port;
  bool is_input = false;
  /// Null for the port of a compiled model.
  nb::object model = {};

  const Port& current() const;
  const std::string& name() const { return port.get_any_name(); }
};

std::vector<PortHandle> to_handles(const std::vector<Port>& ports, bool are_inputs,
                                   nb::handle model = {});

/// The Parameter or Result that OpenVINO has for each port.
struct PortNode {
  PortHandle port;
};

}  // namespace ferrule::python
