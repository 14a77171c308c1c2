#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ops/formula.hpp"
#include "passes/rewrite.hpp"

namespace ferrule {

class Match;

/// An expression to look for, written as the formula that it is: `x * sigmoid(x)`.
///
/// A pattern that occurs twice must match the same value twice. Sums match in either order, and
/// products in any order and grouping, with their constant factors multiplied out.
///
/// Its memory is never freed, since threads may still compile while statics are destroyed. So make
/// each once, as a static.
class Pattern {
 public:
  using Test = std::function<bool(Value, Match&)>;

  /// Any value.
  Pattern();
  /// A constant of one element, equal to `number` as far as exporters' digits go.
  Pattern(double number);
  explicit Pattern(Test test);
  /// Any constant of one element.
  static Pattern scalar();
  /// A node whose operator passes `accepts`, and whose inputs match in order.
  static Pattern node(std::function<bool(Value)> accepts, std::vector<Pattern> inputs);

  std::optional<Match> match(Value value, const Uses& uses) const;

  friend Pattern operator*(const Pattern& a, const Pattern& b);
  /// The first that matches.
  friend Pattern operator|(const Pattern& a, const Pattern& b);

 private:
  friend class Match;
  struct Definition;
  explicit Pattern(Definition definition);

  const Definition* definition_;
};

/// The values that a pattern's parts matched.
class Match {
 public:
  /// None if the part is in an alternative that was not taken.
  Value operator[](const Pattern& part) const;

 private:
  friend class Pattern;
  friend Pattern operator*(const Pattern& a, const Pattern& b);
  friend Pattern operator|(const Pattern& a, const Pattern& b);

  explicit Match(const Uses& uses) : uses_(&uses) {}
  /// All or nothing.
  bool bind(std::span<const Pattern> patterns, std::span<const Value> values);

  const Uses* uses_;
  SmallVector<std::pair<const void*, Value>, 12> bound_;
};

Pattern apply(ops::Unary op, const Pattern& x);
Pattern apply(ops::Binary::Kind kind, const Pattern& a, const Pattern& b);
Pattern operator+(const Pattern& a, const Pattern& b);
Pattern operator-(const Pattern& a, const Pattern& b);
Pattern operator/(const Pattern& a, const Pattern& b);

/// A product taken apart, down to the values that are not products or have other uses.
struct Product {
  double coefficient = 1;
  SmallVector<Value, 4> factors;

  Product(Value value, const Uses& uses);
};

}  // namespace ferrule
