#include "graph/dim.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

namespace ferrule {
namespace {

// Deep networks could nest expressions without end. Real shape arithmetic stays under a tenth of
// this many factors, so a larger expression is given up as unknown.
constexpr int64_t kMaxComplexity = 256;

// These wrap, as the tensors of int64 that they stand for do.
int64_t plus(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }
int64_t times(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) * b); }

bool divides(int64_t divisor, int64_t dividend) { return divisor > 0 && dividend % divisor == 0; }

}  // namespace

/// What a polynomial cannot take apart.
struct Dim::Factor {
  enum class Kind : uint8_t { symbol, unknown, quotient, minimum, broadcast };

  Kind kind{};
  Symbol symbol;  // an unknown keeps its serial number here
  Dims operands;

  std::strong_ordering operator<=>(const Factor& other) const {
    const auto order = std::tie(kind, symbol) <=> std::tie(other.kind, other.symbol);
    return order != 0 ? order
                      : std::lexicographical_compare_three_way(operands.begin(), operands.end(),
                                                               other.operands.begin(),
                                                               other.operands.end(), compare);
  }
  bool operator==(const Factor& other) const { return (*this <=> other) == 0; }

  /// A minimum or a broadcast of `a` and `b`, flattened and sorted so that order does not matter.
  static Dim of_set(Kind kind, const Dim& a, const Dim& b) {
    Dims members;
    for (const Dim& dim : {a, b}) {
      const Factor* inner = dim.sole_factor();
      const Dims parts = inner != nullptr && inner->kind == kind ? inner->operands : Dims{dim};
      members.insert(members.end(), parts.begin(), parts.end());
    }
    std::ranges::sort(members, [](const Dim& x, const Dim& y) { return compare(x, y) < 0; });
    members.erase(std::unique(members.begin(), members.end()), members.end());
    return Dim(Factor{kind, {}, std::move(members)});
  }

  Dim substitute(const std::function<Dim(Symbol)>& length_of) const {
    if (kind == Kind::symbol) return length_of(symbol);
    if (kind == Kind::unknown) return Dim(*this);
    Dim result = operands.front().substitute(length_of);
    for (size_t i = 1; i < operands.size(); ++i) {
      const Dim next = operands[i].substitute(length_of);
      if (kind == Kind::quotient) result = floor_div(result, next);
      if (kind == Kind::minimum) result = min(result, next);
      if (kind == Kind::broadcast) result = broadcast_shapes({result}, {next}).front();
    }
    return result;
  }
};

struct Dim::Term {
  std::vector<Factor> factors;  // sorted
  int64_t coefficient = 1;

  auto operator<=>(const Term&) const = default;
};

struct Dim::Terms {
  std::vector<Term> list;  // sorted, each with factors and a coefficient other than zero
  int64_t complexity = 0;
  bool is_determined = true;
  bool is_non_negative = true;

  explicit Terms(std::vector<Term> terms) : list(std::move(terms)) {
    for (const Term& term : list) {
      is_non_negative &= term.coefficient > 0;
      for (const Factor& factor : term.factors) note(factor);
    }
  }

  void note(const Factor& factor) {
    ++complexity;
    is_determined &= factor.kind != Factor::Kind::unknown;
    for (const Dim& operand : factor.operands) {
      complexity += operand.is_constant() ? 0 : operand.terms_->complexity;
      is_determined &= operand.is_determined();
      is_non_negative &= factor.kind == Factor::Kind::broadcast || operand.is_non_negative();
    }
  }
};

Dim::Dim(Symbol symbol) : Dim(Factor{Factor::Kind::symbol, symbol}) {}

Dim::Dim(Factor factor) : Dim(0, {Term{{std::move(factor)}}}) {}

Dim::Dim(int64_t constant, std::vector<Term> terms) : constant_(constant) {
  std::ranges::sort(terms);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant_ = plus(constant_, term.coefficient);
    } else if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = plus(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return;
  terms_ = std::make_shared<const Terms>(std::move(merged));
  if (terms_->complexity > kMaxComplexity) *this = unknown();
}

Dim Dim::unknown() {
  static std::atomic<int64_t> serial_number;
  return Dim(Factor{Factor::Kind::unknown, {serial_number++}});
}

const std::vector<Dim::Term>& Dim::terms() const { return terms_->list; }

std::vector<Dim::Term> Dim::terms_with_constant() const {
  std::vector<Term> all = is_constant() ? std::vector<Term>() : terms();
  if (constant_ != 0) all.push_back({{}, constant_});
  return all;
}

const Dim::Factor* Dim::sole_factor() const {
  if (is_constant() || constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.data() : nullptr;
}

int64_t Dim::value() const {
  if (!is_constant()) throw Undetermined("a length must be fixed here, but depends on the inputs");
  return constant_;
}

std::optional<Dim::Symbol> Dim::symbol() const {
  const Factor* factor = sole_factor();
  if (factor == nullptr || factor->kind != Factor::Kind::symbol) return std::nullopt;
  return factor->symbol;
}

bool Dim::is_determined() const { return is_constant() || terms_->is_determined; }

bool Dim::is_non_negative() const {
  return constant_ >= 0 && (is_constant() || terms_->is_non_negative);
}

Dim Dim::substitute(const std::function<Dim(Symbol)>& length_of) const {
  if (is_constant()) return *this;
  Dim sum = constant_;
  for (const Term& term : terms()) {
    Dim part = term.coefficient;
    for (const Factor& factor : term.factors) part = part * factor.substitute(length_of);
    sum = sum + part;
  }
  return sum;
}

std::strong_ordering Dim::compare(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_ || a.terms_ == b.terms_) return a.constant_ <=> b.constant_;
  if (a.is_constant() || b.is_constant()) return b.is_constant() <=> a.is_constant();
  return a.terms() <=> b.terms();
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    Dim sum = a.is_constant() ? b : a;
    sum.constant_ = plus(a.constant_, b.constant_);
    return sum;
  }
  std::vector<Dim::Term> terms = a.terms();
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return {plus(a.constant_, b.constant_), std::move(terms)};
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return times(a.constant_, b.constant_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  std::vector<Dim::Term> terms;
  const std::vector<Dim::Term> b_terms = b.terms_with_constant();
  for (const Dim::Term& x : a.terms_with_constant()) {
    for (const Dim::Term& y : b_terms) {
      Dim::Term& term = terms.emplace_back();
      term.coefficient = times(x.coefficient, y.coefficient);
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors));
    }
  }
  return {0, std::move(terms)};
}

std::optional<Dim> Dim::divide_exactly(const Dim& divisor) const {
  const std::vector<Term> divisor_terms = divisor.terms_with_constant();
  if (divisor_terms.size() != 1) return *this == divisor ? std::optional<Dim>(1) : std::nullopt;
  const Term& by = divisor_terms.front();
  std::vector<Term> quotient;
  for (const Term& term : terms_with_constant()) {
    if (!divides(by.coefficient, term.coefficient)) return std::nullopt;
    if (!std::ranges::includes(term.factors, by.factors)) return std::nullopt;
    Term& rest = quotient.emplace_back();
    rest.coefficient = term.coefficient / by.coefficient;
    std::ranges::set_difference(term.factors, by.factors, std::back_inserter(rest.factors));
  }
  return Dim(0, std::move(quotient));
}

Dim floor_div(const Dim& dividend, const Dim& divisor) {
  require(divisor != 0, "a length is divided by zero");
  if (divisor == -1) return -dividend;
  if (dividend.is_constant() && divisor.is_constant()) {
    const int64_t a = dividend.constant_, b = divisor.constant_;
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  }
  if (const auto exact = dividend.divide_exactly(divisor)) return *exact;

  // Strided layers in a row: (x / a + c) / b is (x + a c) / (a b).
  using Kind = Dim::Factor::Kind;
  const auto is_positive = [](const Dim& dim) { return dim.is_constant() && dim.constant_ > 0; };
  const Dim varying = dividend - dividend.constant_;
  const Dim::Factor* inner = varying.sole_factor();
  if (inner != nullptr && inner->kind == Kind::quotient && is_positive(inner->operands[1]) &&
      is_positive(divisor)) {
    return floor_div(inner->operands[0] + inner->operands[1] * dividend.constant_,
                     inner->operands[1] * divisor);
  }
  return Dim(Dim::Factor{Kind::quotient, {}, {dividend, divisor}});
}

Dim min(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.constant_, b.constant_);
  if ((b - a).is_non_negative()) return a;
  if ((a - b).is_non_negative()) return b;
  return Dim::Factor::of_set(Dim::Factor::Kind::minimum, a, b);
}

std::optional<Dim> broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_constant() && b.is_constant()) return std::nullopt;
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  return Dim::Factor::of_set(Dim::Factor::Kind::broadcast, a, b);
}

std::string to_string(const Dim& dim) {
  return dim.is_constant() ? std::to_string(dim.constant_) : "?";
}

Dim product(const Dims& dims) {
  return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies());
}

bool is_static(const Dims& dims) { return std::ranges::all_of(dims, &Dim::is_constant); }

Dims to_dims(const Shape& shape) { return {shape.begin(), shape.end()}; }

Shape to_shape(const Dims& dims) {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), &Dim::value);
  return shape;
}

Dims unknown_dims(size_t rank) {
  Dims dims(rank);
  std::ranges::generate(dims, Dim::unknown);
  return dims;
}

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  const auto& [shorter, longer] =
      std::minmax(a, b, [](auto& x, auto& y) { return x.size() < y.size(); });
  Dims result = longer;
  for (size_t i = 0, axis = longer.size() - shorter.size(); i < shorter.size(); ++i, ++axis) {
    const std::optional<Dim> length = broadcast(result[axis], shorter[i]);
    if (!length) fail("the shapes {} and {} do not broadcast", a, b);
    result[axis] = *length;
  }
  return result;
}

std::string to_string(const Dims& dims) {
  std::vector<std::string> parts(dims.size());
  std::ranges::transform(dims, parts.begin(), [](const Dim& dim) { return to_string(dim); });
  return fmt::format("[{}]", join(parts, ","));
}

}  // namespace ferrule
