#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <ostream>
#include <span>
#include <string>

#include "bindings.hpp"
#include "callable_model.hpp"
#include "ferrule/core.hpp"
#include "properties.hpp"
#include "signals.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

bool has_write_method(PyObject* object) { return nb::hasattr(object, "write"); }
bool has_read_method(PyObject* object) { return nb::hasattr(object, "read"); }
bool has_buffer(PyObject* object) { return PyObject_CheckBuffer(object) != 0; }

class WritableStream : public nb::object {
  NB_OBJECT_DEFAULT(WritableStream, object, "typing.IO[bytes]", has_write_method)
};

class ReadableStream : public nb::object {
  NB_OBJECT_DEFAULT(ReadableStream, object, "typing.IO[bytes]", has_read_method)
};

class BytesLike : public nb::object {
  NB_OBJECT_DEFAULT(BytesLike, object, "bytes | bytearray | memoryview", has_buffer)
};

nb::object bytes_io_class() { return nb::module_::import_("io").attr("BytesIO"); }

class StreamWriter final : public std::streambuf {
 public:
  explicit StreamWriter(nb::handle stream) : stream_(stream) {}

 private:
  // A stream with no buffer may take only a part, and some others return nothing.
  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    std::streamsize written = 0;
    for (std::streamsize taken = 1; written < count && taken > 0; written += taken) {
      const nb::object result = call_or_await_exit(
          [&] { return stream_.attr("write")(nb::bytes(bytes + written, count - written)); });
      taken = result.is_none() ? count - written : nb::cast<std::streamsize>(result);
    }
    return written;
  }

  nb::handle stream_;
};

void export_to_stream(const CallableModel& model, const WritableStream& stream) {
  StreamWriter writer(stream);
  std::ostream output(&writer);
  output.exceptions(std::ios::badbit);  // which lets Python's own through
  model.export_model(output);
  // As OpenVINO leaves it.
  if (nb::isinstance(stream, bytes_io_class())) stream.attr("seek")(0);
}

nb::object export_to_memory(const CallableModel& model) {
  nb::object stream = bytes_io_class()();
  export_to_stream(model, nb::borrow<WritableStream>(stream));
  return stream;
}

void export_to_file(const CallableModel& model, const std::filesystem::path& path) {
  without_gil([&] { model.export_model(path); });
}

template <class Source>
CallableModel import_from(const Core& core, const Source& exported, const std::string& device,
                          const std::optional<Config>& config) {
  const AnyMap settings = config ? to_settings(*config) : AnyMap();
  return without_gil([&] { return CallableModel(core.import_model(exported, device, settings)); });
}

CallableModel import_buffer(const Core& core, const BytesLike& exported, const std::string& device,
                            const std::optional<Config>& config) {
  Py_buffer view{};
  if (PyObject_GetBuffer(exported.ptr(), &view, PyBUF_SIMPLE) != 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> held(&view, PyBuffer_Release);
  return import_from(core, std::span(static_cast<const std::byte*>(view.buf), view.len), device,
                     config);
}

// Like OpenVINO, it takes all of a BytesIO, wherever that stands.
CallableModel import_stream(const Core& core, const ReadableStream& stream,
                            const std::string& device, const std::optional<Config>& config) {
  const nb::object bytes =
      stream.attr(nb::isinstance(stream, bytes_io_class()) ? "getvalue" : "read")();
  return import_buffer(core, nb::borrow<BytesLike>(bytes), device, config);
}

}  // namespace

void bind_exports(nb::module_& module) {
  nb::borrow<nb::class_<CallableModel>>(nb::type<CallableModel>())
      .def("export_model", export_to_memory, nb::sig("def export_model(self) -> io.BytesIO"),
           "All that `Core.import_model` needs to compile the model again, on any machine.")
      .def("export_model", export_to_stream, "model_stream"_a)
      .def("export_model", export_to_file, "path"_a, "The file is replaced all at once.");

  const auto bind_import = [&](auto function) {
    nb::borrow<nb::class_<Core>>(module.attr("Core"))
        .def("import_model", function, "model_stream"_a, "device_name"_a = kDefaultDevice,
             "config"_a = nb::none(), "Compiles what `CompiledModel.export_model` wrote.");
  };
  bind_import(import_from<Tensor>);
  bind_import(import_buffer);  // before paths, which would take bytes for a file's name
  bind_import(import_stream);
  bind_import(import_from<std::filesystem::path>);
}

}  // namespace ferrule::python
