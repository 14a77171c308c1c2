#pragma once

#include <array>

#include "bindings.hpp"

namespace ferrule::python {

/// Shows the garbage collector the objects that `Class::for_each_reference` lists, so that a cycle
/// through a callback can be freed.
template <class Class>
nb::type_slots collectable() {
  static constexpr traverseproc kTraverse = [](PyObject* self, visitproc visit, void* argument) {
    int stop = visit(reinterpret_cast<PyObject*>(Py_TYPE(self)), argument);
    if (!nb::inst_ready(self)) return stop;
    nb::inst_ptr<Class>(self)->for_each_reference([&](const nb::object& reference) {
      if (stop == 0 && reference.is_valid()) stop = visit(reference.ptr(), argument);
    });
    return stop;
  };
  static constexpr inquiry kClear = [](PyObject* self) {
    if (!nb::inst_ready(self)) return 0;
    nb::inst_ptr<Class>(self)->for_each_reference([](nb::object& reference) { reference = {}; });
    return 0;
  };
  static const auto kSlots = std::to_array<PyType_Slot>({
      {Py_tp_traverse, reinterpret_cast<void*>(kTraverse)},
      {Py_tp_clear, reinterpret_cast<void*>(kClear)},
      {},
  });
  return kSlots.data();
}

}  // namespace ferrule::python
