#pragma once

#include "graph/op.hpp"

namespace ferrule::ops {

/// A cache with new entries along `axis`, at a place of its own for each index of axis 0.
///
/// Inputs: the cache; the new entries; where they start, as i64; and the result's length along
/// `axis`, as a vector of one element.
struct CacheUpdate {
  static constexpr std::string_view name = "CacheUpdate";
  enum class Mode : uint8_t {
    append,     // zeros follow the new entries
    overwrite,  // the old entries after the new ones stay
    wrap,       // the same, and positions are modulo the length
  };
  Mode mode;
  int64_t axis;

  Role role(size_t input) const { return input == 3 ? Role::sizing : Role::computed; }
  bool takes_strings() const { return true; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  /// Throws unless `count` entries may start there, without wrapping, in a cache of these lengths.
  static void check_start(int64_t start, int64_t old_length, int64_t count, int64_t length);
  bool operator==(const CacheUpdate&) const = default;
};

}  // namespace ferrule::ops
