#pragma once

#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <utility>
#include <variant>

#include "bindings.hpp"
#include "ferrule/any.hpp"
#include "numpy_array.hpp"

namespace ferrule::python {

/// Properties as the caller gives them: a mapping, or one pair of key and value.
class Config : public nb::object {
  NB_OBJECT_DEFAULT(Config, object,
                    "collections.abc.Mapping[typing.Any, object] | tuple[str, object]", is_anything)
};

AnyMap to_settings(const Config& config);

}  // namespace ferrule::python

/// A property's value is a bool, an int, a str, a list of str or a dict, depending on its key.
template <>
struct nanobind::detail::type_caster<ferrule::Any> {
  NB_TYPE_CASTER(ferrule::Any, const_name("typing.Any"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    ferrule::Any::Variant variant;
    if (!try_cast(source, variant)) return false;
    value = std::visit([](auto& held) { return ferrule::Any(std::move(held)); }, variant);
    return true;
  }

  static handle from_cpp(const ferrule::Any& any, rv_policy policy,
                         cleanup_list* cleanup) noexcept {
    return make_caster<ferrule::Any::Variant>::from_cpp(any.variant(), policy, cleanup);
  }
};
