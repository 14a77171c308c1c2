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

Array at_position(const Results& results, int64_t index) {
  return results.arrays[position(index, results.arrays.size())];
}

Array at_key(const Results& results, const PortKey& key) {
  try {
    return results.arrays[output_index(results.model, key)];
  } catch (const Error& error) {
    throw nb::key_error(error.what());
  }
}

std::optional<Array> find(const Results& results, const PortKey& key) {
  try {
    return results.arrays[output_index(results.model, key)];
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<Port> keys(const Results& results) { return results.model.outputs(); }

std::vector<std::pair<Port, Array>> items(const Results& results) {
  std::vector<std::pair<Port, Array>> pairs;
  pairs.reserve(results.arrays.size());
  for (const Array& array : results.arrays) {
    pairs.emplace_back(results.model.output(pairs.size()), array);
  }
  return pairs;
}

nb::typed<nb::dict, nb::str, Array> by_name(const Results& results) {
  nb::dict arrays;
  for (const auto& [port, array] : items(results)) arrays[nb::cast(port.get_any_name())] = array;
  return arrays;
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
      .def("__len__", [](const Results& self) { return self.arrays.size(); })
      .def("__iter__",
           [](const Results& self) -> nb::typed<nb::iterator, Port> {
             return nb::iter(nb::cast(keys(self)));
           })
      .def("keys", keys)
      .def("values", [](const Results& self) { return self.arrays; })
      .def("items", items)
      .def("to_tuple",
           [](const Results& self) -> nb::typed<nb::tuple, Array, nb::ellipsis> {
             return nb::tuple(nb::cast(self.arrays));
           })
      .def("by_name", by_name, "The arrays in a plain dict, under their outputs' names.")
      .def("__repr__", [](const Results& self) { return nb::repr(by_name(self)); });
  nb::module_::import_("collections.abc").attr("Mapping").attr("register")(results);
}

}  // namespace ferrule::python
