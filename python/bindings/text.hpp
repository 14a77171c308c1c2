#pragma once

#include <nanobind/nanobind.h>

#include <string>

/// In the place of nanobind's own, which takes only UTF-8. A name in a model can be any bytes, as a
/// path can, and so it has surrogates for the others, as `os.fsdecode` gives them.
template <>
struct nanobind::detail::type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!PyUnicode_Check(source.ptr())) return false;
    const auto text =
        steal<bytes>(PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"));
    if (!text.is_valid()) {
      PyErr_Clear();
      return false;
    }
    value.assign(text.c_str(), text.size());
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  }
};
