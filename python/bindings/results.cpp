#include "results.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <optional>
#include <utility>

#include "ferrule/error.hpp"
#include "ports.hpp"
#include "position.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

PortValue at_position(const Results& results, int64_t index) {
  return results.values[position(index, results.values.size())];
}

PortValue at_key(const Results& results, const PortKey& key) {
  try {
    return results.values[output_index(results.model, key)];
  } catch (const Error& error) {
    throw nb::key_error(error.what());
  }
}

std::optional<PortValue> find(const Results& results, const PortKey& key) {
  try {
    return results.values[output_index(results.model, key)];
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<Port> keys(const Results& results) { return results.model.outputs(); }

std::vector<std::pair<Port, PortValue>> items(const Results& results) {
  std::vector<std::pair<Port, PortValue>> pairs;
  pairs.reserve(results.values.size());
  for (const PortValue& value : results.values) {
    pairs.emplace_back(results.model.output(pairs.size()), value);
  }
  return pairs;
}

nb::typed<nb::dict, nb::str, PortValue> by_name(const Results& results) {
  nb::dict values;
  for (const auto& [port, value] : items(results)) values[nb::cast(port.get_any_name())] = value;
  return values;
}

}  // namespace

void bind_results(nb::module_& module) {
  nb::class_<Results> results(module, "Results",
                              "A mapping from output ports to arrays. It also takes positions and "
                              "names as keys.");
  results.def("__getitem__", at_position, "position"_a)
      .def("__getitem__", at_key, "key"_a)
      .def("get", find, "key"_a)
      .def("__contains__",
           [](const Results& self, const PortKey& key) { return find(self, key).has_value(); })
      .def("__len__", [](const Results& self) { return self.values.size(); })
      .def("__iter__",
           [](const Results& self) -> nb::typed<nb::iterator, Port> {
             return nb::iter(nb::cast(keys(self)));
           })
      .def("keys", keys)
      .def("values", [](const Results& self) { return self.values; })
      .def("items", items)
      .def("to_tuple",
           [](const Results& self) -> nb::typed<nb::tuple, PortValue, nb::ellipsis> {
             return nb::tuple(nb::cast(self.values));
           })
      .def("by_name", by_name, "The arrays in a plain dict, under their outputs' names.")
      .def("__repr__", [](const Results& self) { return nb::repr(by_name(self)); });
  nb::module_::import_("collections.abc").attr("Mapping").attr("register")(results);
}

}  // namespace ferrule::python
