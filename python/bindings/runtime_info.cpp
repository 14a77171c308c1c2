#include "runtime_info.hpp"

#include <utility>

#include "ferrule/printable.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

nb::object notes_module() { return nb::module_::import_("ferrule._notes"); }

nb::dict all_notes(const RuntimeInfo& info) {
  return nb::borrow<nb::dict>(to_note(info.entries()));
}

Note note_at(const RuntimeInfo& info, const std::string& key) {
  if (!info.entries().contains(key)) throw nb::key_error(printable(key).c_str());
  return to_note(info.entries().at(key));
}

void set_note(const RuntimeInfo& info, const std::string& key, nb::handle value) {
  Any note = from_note(value);
  AnyMap entries = info.entries();
  entries[key] = std::move(note);
  info.assign(entries);
}

void delete_note(const RuntimeInfo& info, const std::string& key) {
  AnyMap entries = info.entries();
  if (entries.erase(key) == 0) throw nb::key_error(printable(key).c_str());
  info.assign(entries);
}

}  // namespace

Note to_note(const Any& value) { return nb::borrow<Note>(notes_module().attr("wrap")(value)); }
Any from_note(nb::handle value) { return nb::cast<Any>(notes_module().attr("unwrap")(value)); }

void bind_runtime_info(nb::module_& module) {
  using Self = const RuntimeInfo&;
  nb::class_<RuntimeInfo>(module, "RTMap", "What a model keeps of itself or of one node, by key.")
      .def("__getitem__", note_at)
      .def("__setitem__", set_note)
      .def("__delitem__", delete_note)
      .def("__contains__",
           [](Self self, const std::string& key) { return self.entries().contains(key); })
      .def("__len__", [](Self self) { return self.entries().size(); })
      .def("__iter__",
           [](Self self) -> nb::typed<nb::iterator, nb::str> { return nb::iter(all_notes(self)); })
      .def("keys", [](Self self) -> nb::typed<nb::list, nb::str> { return all_notes(self).keys(); })
      .def("values",
           [](Self self) -> nb::typed<nb::list, Note> { return all_notes(self).values(); })
      .def("items",
           [](Self self) -> nb::typed<nb::list, nb::typed<nb::tuple, nb::str, Note>> {
             return all_notes(self).items();
           })
      .def("__repr__", [](Self self) { return nb::repr(nb::cast(self.entries())); });
}

}  // namespace ferrule::python
