#pragma once

#include "graph/op.hpp"

// Operators that put elements in order. NaN is the greatest number, and equals itself.
namespace ferrule::ops {

/// Inputs: the data, and a count as one i64. Outputs: that many of the greatest elements along
/// `axis`, the greatest first, and their indices. Of equal elements, the earlier comes first.
struct TopK {
  static constexpr std::string_view name = "TopK";
  int64_t axis;
  bool takes_least = false;

  Role role(size_t input) const { return input == 0 ? Role::computed : Role::sizing; }
  std::vector<ValueInfo> infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const TopK&) const = default;
};

/// Groups the equal rows of a matrix of numbers or strings. Outputs: the number of groups, as a
/// vector of one element; the group of each row; and the first row and the size of each group.
/// The last two have an element for each row, and are zero after the last group.
struct GroupRows {
  static constexpr std::string_view name = "GroupRows";
  /// Otherwise the groups are in the order of their first rows.
  bool is_sorted = true;

  bool takes_strings() const { return true; }
  std::vector<ValueInfo> infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const GroupRows&) const = default;
};

}  // namespace ferrule::ops
