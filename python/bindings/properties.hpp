#pragma once

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <utility>
#include <variant>

#include "ferrule/any.hpp"

/// A property's value is a plain Python value. Its type depends on the key, so a result is `Any`.
template <>
struct nanobind::detail::type_caster<ferrule::Any> {
  NB_TYPE_CASTER(ferrule::Any,
                 io_name("bool | int | str | collections.abc.Sequence[str]", "typing.Any"))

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
