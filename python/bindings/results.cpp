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

std::vector<PortHandle> keys(const Results& results) {
  return to_handles(results.model.outputs(), false);
}

std::vector<std::pair<PortHandle, PortValue>> items(const Results& results) {
  std::vector<std::pair<PortHandle, PortValue>> pairs;
  pairs.reserve(results.values.size());
  for (const PortValue& value : results.values) {
    pairs.emplace_back(PortHandle{results.model.output(pairs.size())}, value);
  }
  return pairs;
}

nb::typed<nb::dict, nb::str, PortValue> by_name(const Results& results) {
  nb::dict values;
  for (const auto& [port, value] : items(results)) values[nb::cast(port.name())] = value;
  return values;
}

nb::typed<nb::tuple, nb::typed<nb::set, nb::str>, nb::ellipsis> names(const Results& results) {
  nb::list sets;
  for (const Port& port : results.model.outputs()) sets.append(nb::set(nb::cast(port.get_names())));
  return nb::tuple(sets);
}

}  // namespace

void bind_results(nb::module_& module) {
  nb::class_<Results> results(module, "Results",
                              "A mapping from output ports to arrays. It also takes positions and "
                              "names as keys.");
  results.def("__getitem__", at_position, "position"_a)
      .def("__getitem__", at_key, "key"_a)
      .def(
          "get",
          [](const Results& self, const PortKey& key, const PortValue& otherwise) {
            return find(self, key).value_or(otherwise);
          },
          "key"_a, "default"_a = nb::none())
      .def("__contains__",
           [](const Results& self, const PortKey& key) { return find(self, key).has_value(); })
      .def("__len__", [](const Results& self) { return self.values.size(); })
      .def("__iter__",
           [](const Results& self) -> nb::typed<nb::iterator, PortHandle> {
             return nb::iter(nb::cast(keys(self)));
           })
      .def("keys", keys)
      .def("values", [](const Results& self) { return self.values; })
      .def("items", items)
      .def("to_tuple",
           [](const Results& self) -> nb::typed<nb::tuple, PortValue, nb::ellipsis> {
             return nb::tuple(nb::cast(self.values));
           })
      .def("to_dict",
           [](const Results& self) -> nb::typed<nb::dict, PortHandle, PortValue> {
             nb::dict values;
             for (const auto& [port, value] : items(self)) values[nb::cast(port)] = value;
             return values;
           })
      .def("names", names)
      .def("by_name", by_name, "The arrays in a plain dict, under their outputs' names.")
      // NumPy would otherwise make an array of the ports, and `np.argmax(results)` would be 0.
      .def(
          "__array__",
          [](const Results& /*self*/, const nb::args& /*args*/, const nb::kwargs& /*kwargs*/) {
            throw nb::type_error("results are a mapping, not an array: pick one, as in results[0]");
          },
          nb::sig("def __array__(self, *args: object, **kwargs: object) -> None"))
      .def("__repr__", [](const Results& self) { return nb::repr(by_name(self)); });
  nb::module_::import_("collections.abc").attr("Mapping").attr("register")(results);
}

}  // namespace ferrule::python
