#pragma once

#include <optional>

#include "graph/op.hpp"
#include "ops/elementwise.hpp"

// Operators that read or write the data, their first input, at the indices in their second.
// Indices are i64. A negative one counts from the end, and one out of range is an error.
namespace ferrule::ops {

/// The indices take the place of `axis` in the result.
struct Gather {
  static constexpr std::string_view name = "Gather";
  int64_t axis;

  Role role(size_t input) const { return input == 0 ? Role::moved : Role::computed; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Gather&) const = default;
};

/// Each index picks one element: the one at its own position, on every axis but `axis`.
struct GatherElements {
  static constexpr std::string_view name = "GatherElements";
  int64_t axis;

  Role role(size_t input) const { return input == 0 ? Role::moved : Role::computed; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const GatherElements&) const = default;
};

/// Each row of the indices addresses a block of the data, on the axes after the shared batch axes.
struct GatherND {
  static constexpr std::string_view name = "GatherND";
  int64_t batch_rank = 0;

  Role role(size_t input) const { return input == 0 ? Role::moved : Role::computed; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const GatherND&) const = default;
};

/// How an update meets the element in its place. With none, it replaces it.
using ScatterReduction = std::optional<Binary::Kind>;

/// The data, with a third input written where GatherElements would read.
struct ScatterElements {
  static constexpr std::string_view name = "ScatterElements";
  int64_t axis;
  ScatterReduction reduction;

  bool takes_strings() const { return !reduction; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const ScatterElements&) const = default;
};

/// The data, with a third input written where GatherND would read.
struct ScatterND {
  static constexpr std::string_view name = "ScatterND";
  ScatterReduction reduction;

  bool takes_strings() const { return !reduction; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const ScatterND&) const = default;
};

[[noreturn]] void fail_index(int64_t index, int64_t length);

/// The position in [0, length) that an index stands for.
inline int64_t position_of(int64_t index, int64_t length) {
  const int64_t position = index < 0 ? index + length : index;
  // Unlike `require`, this leaves the numbers in registers.
  if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(length)) fail_index(index, length);
  return position;
}

}  // namespace ferrule::ops
