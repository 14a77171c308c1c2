#pragma once

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <utility>
#include <variant>

#include "ferrule/any.hpp"

/// A property's value is a bool, an int, a str or a list of str, depending on its key.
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
