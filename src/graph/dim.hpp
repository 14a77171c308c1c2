#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"

namespace ferrule {

/// Building a graph has met something that it needs to know, and that only a run can tell. It is
/// no fault of the model: the node is then lowered when its inputs are at hand.
class Undetermined : public Error {
 public:
  using Error::Error;
};

/// An integer that may depend on the lengths of the graph's inputs.
///
/// It is kept in a canonical form, a polynomial over symbols, quotients, minima and broadcasts, so
/// `==` means "equal for all inputs" and `!=` only "not known to be equal". Each axis of each input
/// is a symbol of its own: the names that files give to axes are too often wrong to rely on.
class Dim {
 public:
  /// An axis of a graph input.
  struct Symbol {
    int64_t input = 0;
    int64_t axis = 0;

    auto operator<=>(const Symbol&) const = default;
  };

  Dim(int64_t value = 0) : constant_(value) {}
  explicit Dim(Symbol symbol);
  /// A length that cannot be known before planning. It equals only its own copies.
  static Dim unknown();

  bool is_constant() const { return terms_ == nullptr; }
  /// Throws `Undetermined` unless it is constant.
  int64_t value() const {
    if (!is_constant()) throw_undetermined();
    return constant_;
  }
  std::optional<Symbol> symbol() const;
  /// True if it has no unknown part, so that the input shapes determine it.
  bool is_determined() const;
  /// True if that can be proved.
  bool is_non_negative() const;
  Dim substitute(const std::function<Dim(Symbol)>& length_of) const;
  void visit_symbols(const std::function<void(Symbol)>& visit) const;
  /// Enough to tell most apart.
  size_t hash() const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a) { return a * -1; }
  friend Dim floor_div(const Dim& dividend, const Dim& divisor);
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b) { return a + b - min(a, b); }
  /// The length that two axes broadcast to, unless they certainly cannot.
  friend std::optional<Dim> broadcast(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b) {
    return a.constant_ == b.constant_ && (a.terms_ == b.terms_ || compare(a, b) == 0);
  }
  friend std::string to_string(const Dim& dim);

 private:
  struct Factor;
  struct Term;
  struct Terms;
  using TermList = SmallVector<Term, 1>;

  explicit Dim(Factor factor);
  static Dim sum_of(int64_t constant, TermList terms);
  [[noreturn]] static void throw_undetermined();
  static std::strong_ordering compare(const Dim& a, const Dim& b);
  const TermList& terms() const;
  TermList terms_with_constant() const;
  const Factor* sole_factor() const;
  std::optional<Dim> divide_exactly(const Dim& divisor) const;

  int64_t constant_ = 0;
  std::shared_ptr<const Terms> terms_;
};

using Dims = SmallVector<Dim, 4>;

/// False only if they certainly differ. Shape rules check with this: what passes for now is checked
/// again when a plan makes every length constant.
inline bool may_equal(const Dim& a, const Dim& b) {
  return !a.is_constant() || !b.is_constant() || a == b;
}

Dim product(const Dims& dims);
bool is_static(const Dims& dims);
Dims to_dims(const Shape& shape);
/// Throws `Undetermined` unless every length is constant.
Shape to_shape(const Dims& dims);
Dims unknown_dims(size_t rank);
/// By NumPy's rule. Throws if the shapes certainly do not broadcast.
Dims broadcast_shapes(const Dims& a, const Dims& b);
std::string to_string(const Dims& dims);

}  // namespace ferrule

template <>
struct fmt::formatter<ferrule::Dim> : ferrule::TextFormatter<ferrule::Dim> {};
template <>
struct fmt::formatter<ferrule::Dims> : ferrule::TextFormatter<ferrule::Dims> {};
