#pragma once

#include <cstdint>

namespace ferrule {

/// For a dividend that is not negative.
constexpr int64_t ceil_div(int64_t dividend, int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// The indices from `begin` up to, but not including, `end`.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }
};

/// Part `index` of [0, total) cut into `parts` nearly equal parts at multiples of `grain`.
constexpr Interval even_part(int64_t total, int64_t parts, int64_t index, int64_t grain = 1) {
  const auto cut = [&](int64_t i) {
    const int64_t position = ceil_div(total, grain) * i / parts * grain;
    return position < total ? position : total;
  };
  return {cut(index), cut(index + 1)};
}

}  // namespace ferrule
