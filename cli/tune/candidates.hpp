#pragma once

#include <compare>
#include <cstdint>
#include <set>

#include "ferrule/compiled_model.hpp"

namespace ferrule::cli {

/// A way to spend the processor on a model.
struct Setting {
  int64_t streams;
  /// Over all streams.
  int64_t threads;
  bool pinning;
  bool hyper_threading;

  AnyMap properties() const;
  auto operator<=>(const Setting&) const = default;
};

struct Machine {
  int64_t cores;
  int64_t hardware_threads;

  /// The setting in force, with what makes no difference on this machine turned off.
  Setting setting_of(const CompiledModel& compiled) const;
  /// The settings worth measuring. Their number grows with the logarithm of the machine's size.
  std::set<Setting> candidates(hint::PerformanceMode goal) const;
};

}  // namespace ferrule::cli
