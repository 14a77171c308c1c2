#include "ferrule/core.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/variant.h>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "bindings.hpp"
#include "callable_model.hpp"
#include "properties.hpp"
#include "signals.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;
using std::filesystem::path;

bool is_memory_file(PyObject* object) { return nb::hasattr(object, "getvalue"); }

class MemoryFile : public nb::object {
  NB_OBJECT_DEFAULT(MemoryFile, object, "io.BytesIO", is_memory_file)
};

std::span<const std::byte> as_span(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

Model read_bytes(const Core& core, const nb::bytes& bytes, const std::optional<path>& data_folder) {
  const std::span<const std::byte> contents = as_span(bytes);
  return without_gil([&] { return *core.read_model(contents, data_folder.value_or(path())); });
}

Model read_file(const Core& core, const path& file, const std::optional<path>& weights) {
  return without_gil([&] { return *core.read_model(file, weights.value_or(path())); });
}

using Weights = std::optional<std::variant<nb::bytes, Tensor>>;

Model read_text(const Core& core, const std::string& text, const Weights& weights) {
  Tensor tensor;
  if (const auto* bytes = weights ? std::get_if<nb::bytes>(&*weights) : nullptr) {
    tensor = Tensor(element::u8, {std::ssize(as_span(*bytes))}, const_cast<void*>(bytes->data()));
  } else if (weights) {
    tensor = std::get<Tensor>(*weights);
  }
  return without_gil([&] { return *core.read_model(text, tensor); });
}

Model read_bytes_with_weights(const Core& core, const nb::bytes& text, const Weights& weights) {
  return read_text(core, {text.c_str(), text.size()}, weights);
}

Any get_property(const Core& core, const std::string& device, const std::string& key) {
  return core.get_property(device, key);
}

void set_property(Core& core, const std::string& device, const Config& config) {
  core.set_property(device, to_settings(config));
}

// The sources that Core::compile_model takes, made while the GIL is still held.
std::span<const std::byte> to_source(const nb::bytes& bytes) { return as_span(bytes); }
path to_source(const path& file) { return file; }
// A copy, which is cheap, lets another thread reshape the original meanwhile.
std::shared_ptr<const Model> to_source(const Model& model) {
  return std::make_shared<const Model>(model);
}

template <class Source>
CallableModel compile(const Core& core, const Source& model,
                      const std::optional<std::string>& device,
                      const std::optional<Config>& config) {
  const AnyMap settings = config ? to_settings(*config) : AnyMap();
  const auto source = to_source(model);
  return without_gil([&] {
    return CallableModel(core.compile_model(source, device.value_or(kDefaultDevice), settings));
  });
}

std::map<std::string, std::string> query_model(const Core& core, const Model& model,
                                               const std::string& device,
                                               const std::optional<Config>& config) {
  const AnyMap settings = config ? to_settings(*config) : AnyMap();
  const auto source = to_source(model);
  return without_gil([&] { return core.query_model(source, device, settings); });
}

template <class Source>
void bind_compile(nb::class_<Core>& core) {
  core.def("compile_model", compile<Source>, "model"_a, "device_name"_a.none() = kDefaultDevice,
           "config"_a = nb::none());
}

}  // namespace

void bind_core(nb::module_& module) {
  nb::class_<Version>(module, "Version")
      .def_ro("build_number", &Version::buildNumber)
      .def_ro("description", &Version::description)
      .def_ro("major", &Version::major)
      .def_ro("minor", &Version::minor)
      .def_ro("patch", &Version::patch);

  nb::class_<Core> core(module, "Core", "Reads models and compiles them for devices.");
  core.def(nb::init<>())
      .def("get_versions", &Core::get_versions, "device_name"_a,
           "Of each device that the name mentions.")
      .def("query_model", query_model, "model"_a, "device_name"_a, "config"_a = nb::none(),
           "From the name of each node that the device can run to the device's name.")
      .def("get_property", get_property, "device_name"_a, "property"_a,
           "A fact about the device, or what `set_property` gave, or else the default.")
      .def(
          "get_property",
          [](const Core& self, const std::string& key) { return self.get_property("", key); },
          "property"_a, "The same, for a setting of every device.")
      .def("set_property", set_property, "device_name"_a, "properties"_a,
           "Defaults for the models that are compiled from now on. An error changes nothing.")
      .def(
          "set_property", [](Core& self, const Config& config) { set_property(self, "", config); },
          "properties"_a, "The same, for every device.");

  def_getter(core, "available_devices", &Core::get_available_devices);

  // Bytes come before paths, which would take them for a file's name.
  core.def("read_model", read_bytes_with_weights, "model"_a, "weights"_a.none(),
           "Reads an IR from memory: its XML, and the bytes of its .bin.")
      .def(
          "read_model",
          [](const Core& self, const std::string& text, const Weights::value_type& weights) {
            return read_text(self, text, weights);
          },
          "model"_a, "weights"_a)
      .def("read_model", read_bytes, "model"_a, "data_folder"_a = nb::none(),
           "Reads ONNX from memory. External data needs `data_folder`.")
      .def("read_model", read_file, "model"_a, "weights"_a = nb::none(),
           "Reads an ONNX file with its external data, or an IR's .xml with its .bin.");
  core.def(
      "read_model",
      [](nb::handle self, const MemoryFile& file, const nb::args& others,
         const nb::kwargs& keywords) {
        return nb::cast<Model>(
            self.attr("read_model")(file.attr("getvalue")(), *others, **keywords));
      },
      "model"_a, "args"_a, "kwargs"_a,
      nb::sig("def read_model(self, model: io.BytesIO, *args: object, **kwargs: object) -> Model"));
  bind_compile<Model>(core);
  bind_compile<nb::bytes>(core);
  bind_compile<path>(core);
  core.def(
      "compile_model",
      [](const Core& self, const nb::bytes& text, const std::optional<std::string>& device,
         const std::optional<Config>& config, const Weights& weights) {
        return compile(self, read_bytes_with_weights(self, text, weights),
                       device.value_or(kDefaultDevice), config);
      },
      "model"_a, "device_name"_a = nb::none(), "config"_a = nb::none(), nb::kw_only(),
      "weights"_a.none());
}

}  // namespace ferrule::python
