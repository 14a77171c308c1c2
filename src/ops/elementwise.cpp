#include "ops/elementwise.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/dispatch.hpp"
#include "graph/deduce.hpp"
#include "ops/block_loop.hpp"
#include "ops/checks.hpp"

namespace ferrule::ops {
namespace {

// Signed overflow is undefined, so integers are computed as unsigned ones, which wrap.
template <class T>
auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>(value);
  } else {
    return value;
  }
}

template <class T>
T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

// `map` applies a function to every element.
template <std::floating_point T>
void visit_real_function(const Unary& op, auto map) {
  using enum Unary::Kind;
  const T alpha = op.alpha, beta = op.beta;
  constexpr T root_half = std::numbers::sqrt2_v<T> / 2;
  constexpr T root_8_by_pi = 4 * root_half * std::numbers::inv_sqrtpi_v<T>;
  switch (op.kind) {
    case acos: return map([](T x) { return std::acos(x); });
    case acosh: return map([](T x) { return std::acosh(x); });
    case asin: return map([](T x) { return std::asin(x); });
    case asinh: return map([](T x) { return std::asinh(x); });
    case atan: return map([](T x) { return std::atan(x); });
    case atanh: return map([](T x) { return std::atanh(x); });
    case ceil: return map([](T x) { return std::ceil(x); });
    case cos: return map([](T x) { return std::cos(x); });
    case cosh: return map([](T x) { return std::cosh(x); });
    case elu: return map([=](T x) { return x < 0 ? alpha * std::expm1(x) : x; });
    case erf: return map([](T x) { return std::erf(x); });
    case exp: return map([](T x) { return std::exp(x); });
    case expm1: return map([](T x) { return std::expm1(x); });
    case floor: return map([](T x) { return std::floor(x); });
    case gelu: return map([](T x) { return x / 2 * std::erfc(-x * root_half); });
    case gelu_tanh:
      return map(
          [](T x) { return x * ops::sigmoid(root_8_by_pi * x * (1 + T(0.044715) * x * x)); });
    case hard_sigmoid: return map([=](T x) { return std::clamp<T>(alpha * x + beta, 0, 1); });
    case hard_swish: return map([](T x) { return x * std::clamp<T>(x / 6 + T(0.5), 0, 1); });
    case leaky_relu: return map([=](T x) { return x < 0 ? alpha * x : x; });
    case log: return map([](T x) { return std::log(x); });
    case log1p: return map([](T x) { return std::log1p(x); });
    case round: return map([](T x) { return std::nearbyint(x); });
    case sigmoid: return map([](T x) { return ops::sigmoid(x); });
    case silu: return map([](T x) { return x * ops::sigmoid(x); });
    case sin: return map([](T x) { return std::sin(x); });
    case sinh: return map([](T x) { return std::sinh(x); });
    case softplus:
      return map([](T x) { return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x))); });
    case sqrt: return map([](T x) { return std::sqrt(x); });
    case tan: return map([](T x) { return std::tan(x); });
    default: return map([](T x) { return std::tanh(x); });
  }
}

template <class T>
void visit_function(const Unary& op, auto map) {
  using enum Unary::Kind;
  switch (op.kind) {
    case abs: return map([](T x) -> T { return x > 0 ? x : 0 - wrapping(x); });
    case negate: return map([](T x) -> T { return -wrapping(x); });
    case sign: return map([](T x) -> T { return x > 0 ? 1 : x <= 0 && x != 0 ? -1 : x; });
    case clip:
      return map([low = op.alpha, high = op.beta](T x) -> T {
        return x > high ? T(high) : x < low ? T(low) : x;
      });
    default:
      if constexpr (std::floating_point<T>) visit_real_function<T>(op, map);
  }
}

template <class T>
T divide(T a, T b) {
  if constexpr (std::integral<T>) {
    require(b != 0, "integer division by zero");
    if (std::is_signed_v<T> && b == T(-1)) return -wrapping(a);  // the least value would trap
  }
  return a / b;
}

template <class T>
T remainder(T a, T b) {
  if constexpr (std::integral<T>) {
    return wrapping(a) - wrapping(divide(a, b)) * wrapping(b);
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
T modulo(T a, T b) {
  const T rest = ops::remainder(a, b);
  if (std::floating_point<T> && rest == 0) return std::copysign(0.0, b);
  return rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::integral<T>) {
    decltype(wrapping(base)) result = 1, square = wrapping(base);
    const bool is_inverse = exponent <= 0;
    for (auto bits = wrapping(exponent); bits != 0; bits /= 2, square *= square) {
      if (bits % 2 != 0) result *= square;
    }
    const bool is_unit = base == 1 || (std::is_signed_v<T> && base == T(-1));
    return is_inverse && exponent != 0 && !is_unit ? 0 : result;
  } else {
    return std::pow(base, exponent);
  }
}

// Any other count shifts all the bits out.
template <std::integral T>
bool is_within_width(T count) {
  return static_cast<std::make_unsigned_t<T>>(count) < 8 * sizeof(T);
}

// `zip` applies a function to every pair of elements.
template <std::integral T>
void visit_bitwise_function(const Binary& op, auto zip) {
  using enum Binary::Kind;
  switch (op.kind) {
    case bit_and: return zip([](T a, T b) -> T { return a & b; });
    case bit_or: return zip([](T a, T b) -> T { return a | b; });
    case bit_xor: return zip([](T a, T b) -> T { return a ^ b; });
    case shift_left:
      return zip([](T a, T b) -> T { return is_within_width(b) ? wrapping(a) << b : 0; });
    default:
      return zip([](T a, T b) -> T {
        return is_within_width(b) ? a >> b : a >> (8 * sizeof(T) - 1) >> 1;
      });
  }
}

template <class T>
void visit_function(const Binary& op, auto zip) {
  using enum Binary::Kind;
  switch (op.kind) {
    case add: return zip([](T a, T b) -> T { return wrapping(a) + wrapping(b); });
    case subtract: return zip([](T a, T b) -> T { return wrapping(a) - wrapping(b); });
    case multiply: return zip([](T a, T b) -> T { return wrapping(a) * wrapping(b); });
    case divide: return zip([](T a, T b) { return ops::divide(a, b); });
    case power: return zip([](T a, T b) { return ops::power(a, b); });
    case min: return zip([](T a, T b) { return b < a || std::isnan(b) ? b : a; });
    case max: return zip([](T a, T b) { return b > a || std::isnan(b) ? b : a; });
    case modulo: return zip([](T a, T b) { return ops::modulo(a, b); });
    case remainder: return zip([](T a, T b) { return ops::remainder(a, b); });
    case equal: return zip([](T a, T b) { return a == b; });
    case less: return zip([](T a, T b) { return a < b; });
    case less_equal: return zip([](T a, T b) { return a <= b; });
    default:
      if constexpr (std::integral<T>) visit_bitwise_function<T>(op, zip);
  }
}

template <class T, class Function>
void zip_dense(const Arguments& inputs, void* output, int64_t count) {
  const T *a = static_cast<const T*>(inputs[0]), *b = static_cast<const T*>(inputs[1]);
  std::transform(a, a + count, b, static_cast<std::invoke_result_t<Function, T, T>*>(output),
                 Function());
}

template <class T>
void select_dense(const Arguments& inputs, void* output, int64_t count) {
  const auto* condition = static_cast<const uint8_t*>(inputs[0]);
  const T *if_true = static_cast<const T*>(inputs[1]), *if_false = static_cast<const T*>(inputs[2]);
  for (int64_t i = 0; i < count; ++i) {
    const T a = if_true[i], b = if_false[i];  // with both read, the loop needs no branch
    static_cast<T*>(output)[i] = condition[i] != 0 ? a : b;
  }
}

void evaluate_broadcast(DenseFunction function, Arrays inputs, const Array& output) {
  BlockLoop loop(function, output.type);
  Arguments arguments{};
  for (size_t i = 0; i < inputs.size(); ++i) {
    loop.add_input(inputs[i].type, inputs[i].view().broadcast(output.view().shape));
    arguments.at(i) = inputs[i].address;
  }
  loop.run(arguments, output.address, {0, output.size()});
}

std::optional<Dim> is_at_least(const Dim& difference, int64_t least) {
  if ((difference - least).is_non_negative()) return 1;
  if ((Dim(least - 1) - difference).is_non_negative()) return 0;
  return std::nullopt;
}

std::optional<Dim> apply_symbolically(Binary::Kind kind, const Dim& a, const Dim& b) {
  using Kind = Binary::Kind;
  // Where both are, rounding down and rounding towards zero agree.
  const bool are_natural = a.is_non_negative() && b.is_non_negative() && b != 0;
  // Differences with the "to the end" of a slice would overflow.
  const auto is_huge = [](const Dim& dim) {
    return dim.is_constant() && dim.value() / (1L << 60) != 0;
  };
  if (is_huge(a) || is_huge(b)) return std::nullopt;
  switch (kind) {
    case Kind::add: return a + b;
    case Kind::subtract: return a - b;
    case Kind::multiply: return a * b;
    case Kind::min: return min(a, b);
    case Kind::max: return max(a, b);
    case Kind::divide: return are_natural ? std::optional(floor_div(a, b)) : std::nullopt;
    case Kind::modulo:
    case Kind::remainder:
      return are_natural ? std::optional(a - floor_div(a, b) * b) : std::nullopt;
    case Kind::less: return is_at_least(b - a, 1);
    case Kind::less_equal: return is_at_least(b - a, 0);
    case Kind::equal:
      if (a == b) return 1;
      if (is_at_least(a - b, 1) == Dim(1) || is_at_least(b - a, 1) == Dim(1)) return 0;
      return std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Dims> apply_symbolically(Binary::Kind kind, const ValueInfo& a, const ValueInfo& b) {
  if (!a.contents || !b.contents || (a.constant && b.constant)) return std::nullopt;
  const size_t a_size = a.contents->size(), b_size = b.contents->size();
  if (a.shape != b.shape && a_size != 1 && b_size != 1) return std::nullopt;
  Dims results;
  for (size_t i = 0; i < (a_size == 1 ? b_size : a_size); ++i) {
    const auto result =
        apply_symbolically(kind, (*a.contents)[i % a_size], (*b.contents)[i % b_size]);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

}  // namespace

ValueInfo Unary::infer(Inputs inputs) const {
  const ValueInfo& input = inputs[0];
  if (kind > Kind::clip) require_real(input.type);
  return {input.type, input.shape};
}

void Unary::evaluate(Arrays inputs, Arrays outputs) const {
  visit_number(inputs[0].type, [&]<class T> {
    const T* input = inputs[0].data<T>();
    const int64_t size = inputs[0].size();
    visit_function<T>(*this, [&](auto function) {
      std::transform(input, input + size, outputs[0].data<T>(), function);
    });
  });
}

bool Binary::is_commutative() const {
  using enum Kind;
  return kind == add || kind == multiply || kind == min || kind == max || kind == equal ||
         kind == bit_and || kind == bit_or || kind == bit_xor;
}

ValueInfo Binary::infer(Inputs inputs) const {
  const element::Type type = common_type(inputs);
  const bool is_bitwise = kind >= Kind::bit_and && kind <= Kind::shift_right;
  require(!is_bitwise || !element::is_real(type), "expected integers, found {}", type);
  return {is_comparison() ? element::boolean : type,
          broadcast_shapes(inputs[0].shape, inputs[1].shape),
          apply_symbolically(kind, inputs[0], inputs[1])};
}

DenseFunction dense_function(const Binary& op, element::Type type) {
  DenseFunction found = nullptr;
  visit_number(type, [&]<class T> {
    visit_function<T>(op, [&]<class Function>(Function) { found = zip_dense<T, Function>; });
  });
  return found;
}

void Binary::evaluate(Arrays inputs, Arrays outputs) const {
  evaluate_broadcast(dense_function(*this, inputs[0].type), inputs, outputs[0]);
}

ValueInfo Select::infer(Inputs inputs) const {
  require(inputs[0].type == element::boolean, "the condition is {}, not boolean", inputs[0].type);
  return {common_type(inputs, 1),
          broadcast_shapes(inputs[0].shape, broadcast_shapes(inputs[1].shape, inputs[2].shape))};
}

DenseFunction dense_function(const Select& /*op*/, element::Type type) {
  return visit_bits(type, []<class T>() -> DenseFunction { return select_dense<T>; });
}

void Select::evaluate(Arrays inputs, Arrays outputs) const {
  evaluate_broadcast(dense_function(*this, outputs[0].type), inputs, outputs[0]);
}

ValueInfo Cast::infer(Inputs inputs) const {
  const bool keeps_numbers = to == element::i64 || to == element::i32;
  return {to, inputs[0].shape, keeps_numbers ? inputs[0].contents : std::nullopt};
}

}  // namespace ferrule::ops
