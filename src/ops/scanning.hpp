#pragma once

#include "graph/op.hpp"

// Operators that go through their input in order, remembering what they have seen.
namespace ferrule::ops {

/// The total of the elements so far along `axis`.
struct RunningTotal {
  static constexpr std::string_view name = "RunningTotal";
  enum class Kind : uint8_t { sum, product, log_sum_exp };
  Kind kind;
  int64_t axis;
  /// Each total leaves out the element at its own position.
  bool is_exclusive = false;
  bool is_reversed = false;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const RunningTotal&) const = default;
};

/// The index of the least or greatest element; NaN wins. The axis stays, with length 1.
struct ArgExtreme {
  static constexpr std::string_view name = "ArgExtreme";
  enum class Kind : uint8_t { min, max };
  Kind kind;
  int64_t axis;
  /// Of equal elements, the last and not the first.
  bool prefers_last = false;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const ArgExtreme&) const = default;
};

/// The coordinates of the true elements, as [rank, count]. Inputs: booleans, and that count.
struct NonZero {
  static constexpr std::string_view name = "NonZero";

  Role role(size_t input) const { return input == 0 ? Role::computed : Role::sizing; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const NonZero&) const = default;
};

}  // namespace ferrule::ops
