#include "graph/dim.hpp"

#include <algorithm>
#include <atomic>
#include <span>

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
  Symbol symbol;                         // an unknown keeps its serial number here
  std::shared_ptr<const Dims> operands;  // null for those two

  static Dim of(Kind kind, Dims operands) {
    return Dim(Factor{kind, {}, std::make_shared<const Dims>(std::move(operands))});
  }

  std::strong_ordering operator<=>(const Factor& other) const {
    const auto order = std::tie(kind, symbol) <=> std::tie(other.kind, other.symbol);
    if (order != 0 || operands == other.operands) return order;
    return std::lexicographical_compare_three_way(operands->begin(), operands->end(),
                                                  other.operands->begin(), other.operands->end(),
                                                  compare);
  }
  bool operator==(const Factor& other) const { return (*this <=> other) == 0; }

  /// A minimum or a broadcast of `a` and `b`, flattened and sorted so that order does not matter.
  static Dim of_set(Kind kind, const Dim& a, const Dim& b) {
    const auto members_of = [&](const Dim& dim) -> std::span<const Dim> {
      const Factor* inner = dim.sole_factor();
      if (inner != nullptr && inner->kind == kind) return *inner->operands;
      return {&dim, 1};
    };
    const std::span<const Dim> of_a = members_of(a), of_b = members_of(b);
    Dims members;
    std::ranges::set_union(of_a, of_b, std::back_inserter(members),
                           [](const Dim& x, const Dim& y) { return compare(x, y) < 0; });
    if (members.size() == of_a.size()) return a;
    if (members.size() == of_b.size()) return b;
    return of(kind, std::move(members));
  }

  Dim substitute(const std::function<Dim(Symbol)>& length_of) const {
    if (kind == Kind::symbol) return length_of(symbol);
    if (kind == Kind::unknown) return Dim(*this);
    Dim result = operands->front().substitute(length_of);
    for (const Dim& operand : std::span(*operands).subspan(1)) {
      const Dim next = operand.substitute(length_of);
      if (kind == Kind::quotient) result = floor_div(result, next);
      if (kind == Kind::minimum) result = min(result, next);
      if (kind == Kind::broadcast && result != next)
        result = broadcast_shapes({result}, {next}).front();
    }
    return result;
  }
};

struct Dim::Term {
  SmallVector<Factor, 2> factors;  // sorted
  int64_t coefficient = 1;

  auto operator<=>(const Term&) const = default;
};

struct Dim::Terms {
  TermList list;  // sorted, each with factors and a coefficient other than zero
  int64_t complexity = 0;
  bool is_determined = true;
  bool is_non_negative = true;

  explicit Terms(TermList&& terms) : list(std::move(terms)) {
    for (const Term& term : list) {
      is_non_negative &= term.coefficient > 0;
      for (const Factor& factor : term.factors) note(factor);
    }
  }

  void note(const Factor& factor) {
    ++complexity;
    is_determined &= factor.kind != Factor::Kind::unknown;
    if (!factor.operands) return;
    for (const Dim& operand : *factor.operands) {
      complexity += operand.is_constant() ? 0 : operand.terms_->complexity;
      is_determined &= operand.is_determined();
      is_non_negative &= factor.kind == Factor::Kind::broadcast || operand.is_non_negative();
    }
  }
};

Dim::Dim(Symbol symbol) : Dim(Factor{Factor::Kind::symbol, symbol}) {}

Dim::Dim(Factor factor) : Dim(sum_of(0, {Term{{std::move(factor)}}})) {}

Dim Dim::sum_of(int64_t constant, TermList terms) {
  Dim sum = constant;
  std::ranges::sort(terms);
  Term* last = nullptr;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      sum.constant_ = plus(sum.constant_, std::exchange(term.coefficient, 0));
    } else if (last != nullptr && last->factors == term.factors) {
      last->coefficient = plus(last->coefficient, std::exchange(term.coefficient, 0));
    } else {
      last = &term;
    }
  }
  erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  if (terms.empty()) return sum;
  sum.terms_ = std::make_shared<const Terms>(std::move(terms));
  return sum.terms_->complexity > kMaxComplexity ? unknown() : std::move(sum);
}

Dim Dim::unknown() {
  static std::atomic<int64_t> serial_number;
  return Dim(Factor{Factor::Kind::unknown, {serial_number++}});
}

const Dim::TermList& Dim::terms() const { return terms_->list; }

Dim::TermList Dim::terms_with_constant() const {
  TermList all = is_constant() ? TermList() : terms();
  if (constant_ != 0) all.push_back({{}, constant_});
  return all;
}

const Dim::Factor* Dim::sole_factor() const {
  if (is_constant() || constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.data() : nullptr;
}

void Dim::throw_undetermined() {
  throw Undetermined("a length must be fixed here, but depends on the inputs");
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

void Dim::visit_symbols(const std::function<void(Symbol)>& visit) const {
  if (is_constant()) return;
  for (const Term& term : terms()) {
    for (const Factor& factor : term.factors) {
      if (factor.kind == Factor::Kind::symbol) visit(factor.symbol);
      if (!factor.operands) continue;
      for (const Dim& operand : *factor.operands) operand.visit_symbols(visit);
    }
  }
}

size_t Dim::hash() const {
  size_t hash = constant_;
  if (is_constant()) return hash;
  const auto mix = [&](size_t part) { hash = hash * 1000003 + part; };
  for (const Term& term : terms()) {
    mix(term.coefficient);
    for (const Factor& factor : term.factors) {
      mix(factor.symbol.input);
      mix(factor.symbol.axis);
      if (factor.operands) std::ranges::for_each(*factor.operands, mix, &Dim::hash);
    }
  }
  return hash;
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
  Dim::TermList terms = a.terms();
  std::ranges::copy(b.terms(), std::back_inserter(terms));
  return Dim::sum_of(plus(a.constant_, b.constant_), std::move(terms));
}

Dim operator-(const Dim& a, const Dim& b) {
  return a.terms_ == b.terms_ ? plus(a.constant_, times(b.constant_, -1)) : a + b * -1;
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return times(a.constant_, b.constant_);
  if (a.is_constant()) return b * a;
  if (b == 1) return a;
  if (b.is_constant()) {
    Dim::TermList terms = a.terms();
    for (Dim::Term& term : terms) term.coefficient = times(term.coefficient, b.constant_);
    return Dim::sum_of(times(a.constant_, b.constant_), std::move(terms));
  }
  Dim::TermList terms;
  const Dim::TermList b_terms = b.terms_with_constant();
  for (const Dim::Term& x : a.terms_with_constant()) {
    for (const Dim::Term& y : b_terms) {
      Dim::Term& term = terms.emplace_back();
      term.coefficient = times(x.coefficient, y.coefficient);
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors));
    }
  }
  return Dim::sum_of(0, std::move(terms));
}

std::optional<Dim> Dim::divide_exactly(const Dim& divisor) const {
  const TermList divisor_terms = divisor.terms_with_constant();
  if (divisor_terms.size() != 1) return *this == divisor ? std::optional<Dim>(1) : std::nullopt;
  const Term& by = divisor_terms.front();
  TermList quotient;
  for (const Term& term : terms_with_constant()) {
    if (!divides(by.coefficient, term.coefficient)) return std::nullopt;
    if (!std::ranges::includes(term.factors, by.factors)) return std::nullopt;
    Term& rest = quotient.emplace_back();
    rest.coefficient = term.coefficient / by.coefficient;
    std::ranges::set_difference(term.factors, by.factors, std::back_inserter(rest.factors));
  }
  return sum_of(0, std::move(quotient));
}

Dim floor_div(const Dim& dividend, const Dim& divisor) {
  require(divisor != 0, "a length is divided by zero");
  if (divisor == 1) return dividend;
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
  if (inner != nullptr && inner->kind == Kind::quotient && is_positive(inner->operands->back()) &&
      is_positive(divisor)) {
    return floor_div(inner->operands->front() + inner->operands->back() * dividend.constant_,
                     inner->operands->back() * divisor);
  }
  return Dim::Factor::of(Kind::quotient, {dividend, divisor});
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
  int64_t fixed = 1;
  Dim varying = 1;
  for (const Dim& dim : dims) {
    if (dim.is_constant()) {
      fixed = times(fixed, dim.value());
    } else {
      varying = varying * dim;
    }
  }
  return varying * fixed;
}

bool is_static(const Dims& dims) { return std::ranges::all_of(dims, &Dim::is_constant); }

Dims to_dims(const Shape& shape) { return {shape.begin(), shape.end()}; }

Shape to_shape(const Dims& dims) {
  Shape shape;
  for (const Dim& dim : dims) shape.push_back(dim.value());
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
    if (shorter[i] == 1 || shorter[i] == result[axis]) continue;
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
