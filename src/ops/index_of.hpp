#pragma once

#include <memory>

#include "graph/op.hpp"

namespace ferrule::ops {

/// For each element, its position in a list of keys, or the list's length if it is not there.
/// Of equal keys the last counts, and NaN equals NaN.
class IndexOf {
 public:
  static constexpr std::string_view name = "IndexOf";
  enum class Strangers : uint8_t { allowed, refused };

  /// `keys` is a vector with the input's type: f32, f64, i64 or string.
  IndexOf(const Tensor& keys, Strangers strangers);

  bool takes_strings() const { return true; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const IndexOf&) const = default;

 private:
  struct Table;
  std::shared_ptr<const Table> table_;
  Strangers strangers_;
};

}  // namespace ferrule::ops
