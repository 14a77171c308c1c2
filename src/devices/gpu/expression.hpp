#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/op.hpp"

namespace ferrule::gpu {

/// Elementwise operators, as a tree.
struct Expression {
  /// The leaf that stands for the element that the kernel has just computed.
  static constexpr size_t kComputed = ~size_t{0};

  element::Type type;
  /// For a leaf, which input it is.
  size_t input = kComputed;
  std::optional<Op> op = {};
  std::vector<Expression> arguments = {};

  size_t size() const;
  bool operator==(const Expression&) const = default;
};

bool is_elementwise(const Op& op);

/// What the text of an expression refers to.
struct Names {
  std::function<std::string(size_t input)> leaf;
  /// Gives a parameter of the kernel that has this value.
  std::function<std::string(float)> number;
  /// Set if the text uses FAIL.
  bool can_fail = false;
};

/// Appends the statements that compute it, and returns the name of its value.
std::string write_statements(const Expression& expression, Names& names, std::string& statements);

}  // namespace ferrule::gpu
