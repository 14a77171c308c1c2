#include "passes/pattern.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <mutex>

namespace ferrule {
namespace {

using BinaryKind = ops::Binary::Kind;

// More than any formula has; it bounds the work on a long chain of products.
constexpr size_t kMaxMultiplications = 8;

// Exporters write such constants as the square root of 2 with seven digits or more.
bool is_close(double found, double expected) {
  return std::abs(found - expected) <= 1e-6 * std::abs(expected);
}

bool is_binary(Value value, BinaryKind kind) {
  const auto* op = value.op<ops::Binary>();
  return op != nullptr && op->kind == kind;
}

}  // namespace

Product::Product(Value value, const Uses& uses) {
  SmallVector<Value, 4> open{value};
  for (size_t multiplications = 0; !open.empty();) {
    const Value next = open.back();
    open.pop_back();
    const bool may_split = (next == value || uses.is_single(next)) &&
                           element::is_real(next.type()) && multiplications < kMaxMultiplications;
    if (const auto number = scalar_of(next)) {
      coefficient *= *number;
    } else if (may_split && is_binary(next, BinaryKind::multiply)) {
      open.push_back(next.input(1));
      open.push_back(next.input(0));
      ++multiplications;
    } else if (may_split && is_binary(next, BinaryKind::divide) && scalar_of(next.input(1))) {
      coefficient /= scalar_of(next.input(1)).value();
      open.push_back(next.input(0));
      ++multiplications;
    } else {
      factors.push_back(next);
    }
  }
}

struct Pattern::Definition {
  Test test;
  // Set for a number or a product, so that a larger product can take it apart.
  std::optional<double> coefficient;
  std::vector<Pattern> factors;
};

Pattern::Pattern() : Pattern([](Value, Match&) { return true; }) {}

Pattern::Pattern(Definition definition) {
  static auto& all = *new std::deque<Definition>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  definition_ = &all.emplace_back(std::move(definition));
}

Pattern::Pattern(Test test) : Pattern(Definition{std::move(test)}) {}

Pattern::Pattern(double number)
    : Pattern(Definition{[number](Value value, Match&) {
                           return is_close(scalar_of(value).value_or(NAN), number);
                         },
                         number}) {}

Pattern Pattern::scalar() {
  return Pattern([](Value value, Match&) { return scalar_of(value).has_value(); });
}

Pattern Pattern::node(std::function<bool(Value)> accepts, std::vector<Pattern> inputs) {
  return Pattern(
      [accepts = std::move(accepts), inputs = std::move(inputs)](Value value, Match& match) {
        if (!accepts(value)) return false;
        if (match.bind(inputs, value.node().inputs)) return true;
        const auto* binary = value.op<ops::Binary>();
        return binary != nullptr && binary->is_commutative() &&
               match.bind(inputs, std::array{value.input(1), value.input(0)});
      });
}

std::optional<Match> Pattern::match(Value value, const Uses& uses) const {
  Match match(uses);
  return match.bind({this, 1}, {&value, 1}) ? std::optional(std::move(match)) : std::nullopt;
}

Pattern operator*(const Pattern& a, const Pattern& b) {
  double coefficient = 1;
  std::vector<Pattern> factors;
  for (const Pattern& side : {a, b}) {
    const Pattern::Definition& part = *side.definition_;
    coefficient *= part.coefficient.value_or(1);
    if (!part.coefficient) factors.push_back(side);
    factors.insert(factors.end(), part.factors.begin(), part.factors.end());
  }
  const auto test = [coefficient, factors](Value value, Match& match) {
    if (!is_binary(value, BinaryKind::multiply) && !is_binary(value, BinaryKind::divide)) {
      return false;
    }
    const Product product(value, *match.uses_);
    if (!is_close(product.coefficient, coefficient)) return false;
    if (product.factors.size() != factors.size()) return false;
    Axes order = all_axes(factors.size());
    do {
      if (match.bind(factors, permute(product.factors, order))) return true;
    } while (std::ranges::next_permutation(order).found);
    return false;
  };
  return Pattern(Pattern::Definition{test, coefficient, factors});
}

Pattern operator|(const Pattern& a, const Pattern& b) {
  return Pattern([a, b](Value value, Match& match) {
    return match.bind({&a, 1}, {&value, 1}) || match.bind({&b, 1}, {&value, 1});
  });
}

Value Match::operator[](const Pattern& part) const {
  for (const auto& [definition, value] : bound_) {
    if (definition == part.definition_) return value;
  }
  return {};
}

bool Match::bind(std::span<const Pattern> patterns, std::span<const Value> values) {
  const size_t bound_before = bound_.size();
  const auto bind_one = [&](const Pattern& pattern, Value value) {
    if (const Value earlier = (*this)[pattern]) return earlier == value;
    if (!pattern.definition_->test(value, *this)) return false;
    bound_.emplace_back(pattern.definition_, value);
    return true;
  };
  if (std::ranges::equal(patterns, values, bind_one)) return true;
  bound_.resize(bound_before);
  return false;
}

Pattern apply(ops::Unary op, const Pattern& x) {
  return Pattern::node([op](Value value) { return value.node().op == op; }, {x});
}

Pattern apply(BinaryKind kind, const Pattern& a, const Pattern& b) {
  return Pattern::node([kind](Value value) { return is_binary(value, kind); }, {a, b});
}

Pattern operator+(const Pattern& a, const Pattern& b) { return apply(BinaryKind::add, a, b); }
Pattern operator-(const Pattern& a, const Pattern& b) { return apply(BinaryKind::subtract, a, b); }
Pattern operator/(const Pattern& a, const Pattern& b) { return apply(BinaryKind::divide, a, b); }

}  // namespace ferrule
