// Conversion between element types, as tensor_access.hpp declares it.
#include <algorithm>
#include <array>
#include <limits>

#include "base/dispatch.hpp"
#include "base/narrow_types.hpp"
#include "base/tensor_access.hpp"

namespace ferrule {
namespace {

template <class T>
auto widen(T value) {
  if constexpr (std::is_integral_v<T> || sizeof(T) > 2) {
    return value;
  } else {
    return static_cast<float>(value);
  }
}

template <class To, class From>
To narrow(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return std::isnan(value) ? 0 : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

void convert_wide(const Array& source, const Array& destination) {
  const int64_t size = source.size();
  visit_any(source.type, [&]<class From> {
    const From* from = source.data<From>();
    if (destination.type == element::boolean) {
      std::transform(from, from + size, destination.data<bool>(),
                     [](From value) { return widen(value) != 0; });
      return;
    }
    visit_any(destination.type, [&]<class To> {
      std::transform(from, from + size, destination.data<To>(),
                     [](From value) { return narrow<To>(widen(value)); });
    });
  });
}

constexpr int64_t kCodes = 256;
using DecodingTable = std::array<float, kCodes>;

float decode(element::Type type, uint8_t code) {
  if (type == element::nf4) return kNormalLevels[code % kNormalLevels.size()];
  if (element::is_real(type)) return Minifloat::of(type).decode(code);
  const int span = 1 << bit_width(type);
  const int bits = code % span;
  const bool is_negative = (type == element::i4 || type == element::i2) && bits >= span / 2;
  return static_cast<float>(is_negative ? bits - span : bits);
}

const DecodingTable& decoding_table(element::Type type) {
  constexpr auto first = static_cast<size_t>(element::f8e4m3);
  static const auto tables = [] {
    std::array<DecodingTable, static_cast<size_t>(element::u2) - first + 1> all{};
    for (size_t i = 0; i < all.size(); ++i) {
      for (int code = 0; code < kCodes; ++code) {
        all[i][code] = decode(static_cast<element::Type>(first + i), code);
      }
    }
    return all;
  }();
  return tables[static_cast<size_t>(type) - first];
}

void look_up(const Array& codes, const void* table, const Array& destination) {
  const auto* first = codes.data<uint8_t>();
  visit_bits(destination.type, [&]<class T> {
    std::transform(first, first + codes.size(), destination.data<T>(),
                   [=](uint8_t code) { return static_cast<const T*>(table)[code]; });
  });
}

// It is the table that is converted, and each element is then looked up.
void convert_from_narrow(const Array& source, const Array& destination) {
  const DecodingTable& reals = decoding_table(source.type);
  if (destination.type == element::f32) return look_up(source, reals.data(), destination);
  Tensor table(element::f32, {kCodes}, const_cast<float*>(reals.data()));
  // An integer wraps around where a real would saturate.
  if (!element::is_real(source.type)) table = convert(table, element::i8);
  look_up(source, convert(table, destination.type).data(), destination);
}

template <class Wide>
void encode_through(const Array& source, uint8_t* codes, auto encode) {
  std::array<Wide, 512> block;  // small enough for the stack and the first cache
  for (int64_t done = 0, size = source.size(); done < size; done += std::ssize(block)) {
    const int64_t count = std::min(size - done, std::ssize(block));
    convert_wide(
        {source.type, {&count, 1}, source.data<std::byte>() + done * element_size(source.type)},
        {element::from<Wide>(), {&count, 1}, block.data()});
    std::transform(block.begin(), block.begin() + count, codes + done, encode);
  }
}

void convert_to_narrow(const Array& source, const Array& destination) {
  auto* codes = destination.data<uint8_t>();
  require(destination.type != element::nf4, "nf4 can be read, but nothing converts to it");
  if (element::is_real(destination.type)) {
    const Minifloat& format = Minifloat::of(destination.type);
    encode_through<double>(source, codes, [&](double value) { return format.encode(value); });
    return;
  }
  const int mask = (1 << bit_width(destination.type)) - 1;
  if (!element::is_real(source.type)) {
    return encode_through<int64_t>(source, codes, [=](int64_t value) { return value & mask; });
  }
  // ONNX leaves a real that is out of range undefined. Its reference, ml_dtypes, makes it zero.
  const double lowest = std::min(decode(destination.type, mask / 2 + 1), 0.0F);
  encode_through<double>(source, codes, [=](double value) {
    return value >= lowest && value < lowest + mask + 1 ? static_cast<int>(value) & mask : 0;
  });
}

}  // namespace

void convert(const Array& source, const Array& destination) {
  if (is_narrow(source.type)) return convert_from_narrow(source, destination);
  if (is_narrow(destination.type)) return convert_to_narrow(source, destination);
  convert_wide(source, destination);
}

Tensor convert(const Tensor& tensor, element::Type type) {
  Tensor source = continuous(tensor);
  if (source.get_element_type() == type) return source;
  Tensor result(type, source.get_shape());
  convert(array_of(source), array_of(result));
  return result;
}

}  // namespace ferrule
