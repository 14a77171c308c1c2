#pragma once

#include <algorithm>
#include <random>

#include "base/view.hpp"

namespace ferrule::testing {

/// Seeded random choices.
class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  /// Both ends included.
  int64_t between(int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(engine_);
  }
  bool one_in(int64_t odds) { return between(1, odds) == 1; }
  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[between(0, std::ssize(options) - 1)];
  }
  Shape shape(int64_t rank, int64_t longest) {
    Shape shape(rank);
    for (int64_t& length : shape) length = between(1, longest);
    return shape;
  }
  Axes permutation(size_t rank) {
    Axes axes = all_axes(rank);
    std::shuffle(axes.begin(), axes.end(), engine_);
    return axes;
  }
  std::mt19937& engine() { return engine_; }

 private:
  std::mt19937 engine_;
};

}  // namespace ferrule::testing
