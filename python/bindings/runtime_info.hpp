#pragma once

#include <functional>

#include "properties.hpp"

namespace ferrule::python {

/// Python's RTMap: the notes on a model or on one of its nodes.
struct RuntimeInfo {
  std::function<const AnyMap&()> entries;
  std::function<void(const AnyMap&)> assign;
};

/// A note as OpenVINO hands it out: an OVAny, or a dict of them.
class Note : public nb::object {
  NB_OBJECT_DEFAULT(Note, object, "typing.Any", is_anything)
};

Note to_note(const Any& value);
Any from_note(nb::handle value);

}  // namespace ferrule::python
