#include "formats/onnx/operators/conversion.hpp"

#include <charconv>

#include "base/narrow_types.hpp"
#include "base/text.hpp"
#include "formats/onnx/element_types.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/bit_cast.hpp"
#include "ops/quantization.hpp"

namespace ferrule::onnx {
namespace {

using Rounding = CastRules::Rounding;

Value constant_with_code(Graph& graph, element::Type type, uint8_t code) {
  return graph.add_constant(clone(Tensor(type, {}, &code)));
}

Value cast_unsaturated(Value x, element::Type type) {
  const Minifloat& format = Minifloat::of(type);
  const std::optional<uint8_t> overflow = format.infinity ? format.infinity : format.nan;
  if (!overflow) return cast(x, type);

  const double largest = format.decode(format.largest);
  const Value halfway = scalar_like(x, largest + (largest - format.decode(format.largest - 1)) / 2);
  const Value overflows =
      format.largest % 2 == 0 ? less(halfway, abs(x)) : less_equal(halfway, abs(x));
  const Value beyond = select(less(x, scalar_like(x, 0)),
                              constant_with_code(x.graph(), type, *overflow | format.sign_bit),
                              constant_with_code(x.graph(), type, *overflow));
  return select(overflows, beyond, cast(x, type));
}

Value cast_to_power_of_two(Value x, const CastRules& rules) {
  constexpr element::Type type = element::f8e8m0;
  Value power = cast(x, type);
  if (rules.rounding != Rounding::up) {
    const Value above = cast(power, x.type());
    const Value least = scaled(above, rules.rounding == Rounding::nearest ? 0.75 : 1);
    power = select(less(abs(x), least), cast(above * 0.5, type), power);
  }
  if (rules.saturate) return power;

  const Minifloat& format = Minifloat::of(type);
  const Value fits = min(less_equal(scalar_like(x, format.decode(0)), abs(x)),
                         less_equal(abs(x), scalar_like(x, format.decode(format.largest))));
  return select(fits, power, constant_with_code(x.graph(), type, format.nan.value_or(0)));
}

template <class T>
std::string spell(T number) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(number)) return "NaN";
    if (std::isinf(number)) return number < 0 ? "-INF" : "INF";
  }
  return fmt::to_string(number);
}

template <class T>
Tensor spell_as(const Tensor& numbers) {
  std::vector<std::string> strings;
  for (const T number : to_vector<T>(numbers)) strings.push_back(spell(number));
  return Tensor::of_strings(numbers.get_shape(), std::move(strings));
}

// A real gets the fewest digits that read back as the same number.
Tensor spell_all(const Tensor& numbers) {
  const element::Type type = numbers.get_element_type();
  if (type == element::f64) return spell_as<double>(numbers);
  if (element::is_real(type)) return spell_as<float>(numbers);
  return type == element::u64 ? spell_as<uint64_t>(numbers) : spell_as<int64_t>(numbers);
}

template <class T>
T parse(const std::string& text) {
  std::string_view digits = trim(text);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  const char* last = digits.data() + digits.size();
  T number{};
  const auto [end, error] = std::from_chars(digits.begin(), last, number);
  if (error == std::errc() && end == last) return number;
  if constexpr (std::is_integral_v<T>) {  // such as "100.5" or "1e3"
    return to_vector<T>(make_tensor<double>({}, {parse<double>(text)}))[0];
  }
  fail("'{}' is not a number within the range of f64", text);
}

template <class T>
Tensor parse_as(const Tensor& strings) {
  std::vector<T> numbers;
  for (const std::string& text : strings.get_strings()) numbers.push_back(parse<T>(text));
  return make_tensor(strings.get_shape(), numbers);
}

// To the widest type of the same kind as `type`.
Tensor parse_all(const Tensor& strings, element::Type type) {
  if (element::is_real(type) || type == element::boolean) return parse_as<double>(strings);
  return type == element::u64 ? parse_as<uint64_t>(strings) : parse_as<int64_t>(strings);
}

Values lower_cast_to(NodeContext& node, Value x, element::Type type) {
  const CastRules rules{node.flag("saturate", true),
                        node.choice<Rounding>("round_mode", {{"up", Rounding::up},
                                                             {"down", Rounding::down},
                                                             {"nearest", Rounding::nearest}})};
  if (x.type() == type) return {x};
  if (type == element::f32 && is_half_matrix(x)) return {widened_weights(x)};
  if (type == element::string) return {node.graph().add_constant(spell_all(constant_of(x)))};
  if (x.type() == element::string) x = node.graph().add_constant(parse_all(constant_of(x), type));
  return {cast(x, type, rules)};
}

Values lower_cast(NodeContext& node) {
  return lower_cast_to(node, node.input(0), element_type(node.get<int64_t>("to")));
}

Values lower_cast_like(NodeContext& node) {
  return lower_cast_to(node, node.input(0), node.input(1).type());
}

Values lower_bit_cast(NodeContext& node) {
  const element::Type type = element_type(node.get<int64_t>("to"));
  const ops::BitCast op{type == element::boolean ? element::u8 : type};
  return {cast(node.graph().add(op, {node.input(0)}), type)};
}

constexpr Lowering kConvertingTable[] = {
    {"BitCast", lower_bit_cast, Halves::kept},
    {"Cast", lower_cast, Halves::kept},
    {"CastLike", lower_cast_like, Halves::kept},
};

}  // namespace

bool is_half_matrix(Value x) {
  constexpr size_t least_elements = 1 << 12;
  return is_half(x.type()) && x.rank() == 2 && x.constant() &&
         x.constant().get_size() >= least_elements;
}

Value widened_weights(Value x) {
  const auto number = [&](float value) {
    return x.graph().add_constant(make_tensor<float>({}, {value}));
  };
  return x.graph().add(ops::Dequantize{}, {x, number(1), number(0)});
}

Value cast(Value x, element::Type type, const CastRules& rules) {
  const bool is_plain =
      rules.saturate && (type != element::f8e8m0 || rules.rounding == Rounding::up);
  if (is_plain || x.type() == type || !is_narrow(type) || !element::is_real(type)) {
    return cast(x, type);
  }
  x = cast(x, fits_f32(x.type()) ? element::f32 : element::f64);
  return type == element::f8e8m0 ? cast_to_power_of_two(x, rules) : cast_unsaturated(x, type);
}

extern constexpr Family kConvertingOperators = kConvertingTable;

}  // namespace ferrule::onnx
