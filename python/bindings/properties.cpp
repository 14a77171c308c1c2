#include "properties.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>

#include "ferrule/properties.hpp"

namespace ferrule::python {

using namespace nb::literals;

AnyMap to_settings(const Config& config) {
  return nb::cast<AnyMap>(nb::module_::import_("ferrule._config").attr("convert_config")(config));
}

void bind_properties(nb::module_& module) {
  nb::class_<PropertyDescription>(module, "PropertyDescription", "A row of the property table.")
      .def_ro("key", &PropertyDescription::key)
      .def_ro("is_writable", &PropertyDescription::is_writable)
      .def_ro("values", &PropertyDescription::values)
      .def_ro("default_value", &PropertyDescription::default_value)
      .def_ro("help", &PropertyDescription::help)
      .def_ro("devices", &PropertyDescription::devices);
  module.def("describe_properties", describe_properties);
  module.def("load_config", load_config, "json_text_or_path"_a,
             "Reads JSON with a section for each device into a config for `compile_model`.");
}

}  // namespace ferrule::python
