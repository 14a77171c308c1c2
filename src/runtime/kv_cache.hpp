#pragma once

#include <cstddef>
#include <cstdint>

namespace ferrule {

/// An output that is an input with more entries along `axis`, as a decoder's keys and values are.
struct KvCache {
  size_t input;
  size_t output;
  int64_t axis;

  bool operator==(const KvCache&) const = default;
};

}  // namespace ferrule
