#include "devices/cpu/narrow/strip_packing.hpp"

#include <bit>
#include <cstring>

#include "base/strided_copy.hpp"
#include "devices/cpu/unpackers.hpp"

namespace ferrule::cpu {
namespace {

// Between f32 and a type of 16 bits that holds these exactly.
void convert_reals(const Kernels& kernels, element::Type from, const void* source, element::Type to,
                   void* destination, int64_t count) {
  if (const auto fast = kernels.conversion(from, to)) return fast(source, destination, count);
  convert({from, {&count, 1}, const_cast<void*>(source)}, {to, {&count, 1}, destination});
}

/// Reads a matrix of floats of any strides.
class Cells {
 public:
  explicit Cells(const Tensor& matrix)
      : data_(matrix.data<float>()), strides_(view_of(matrix).strides) {}
  float operator()(int64_t row, int64_t column) const {
    return data_[row * strides_[0] + column * strides_[1]];
  }

 private:
  const float* data_;
  Strides strides_;
};

/// How the codes or reals of some columns, as the model has them, lie in their strips.
struct StripCodes {
  const Kernels& kernels;
  NarrowFormat format;
  element::Type type;
  int64_t per_element;
  int64_t depth;
  View view;

  int64_t strip_count() const { return ceil_div(view.shape[1], kernels.lanes); }
  int64_t strip_bytes() const { return kernels.lanes * format.column_bytes(); }
  View columns_of(int64_t strip) const {
    const int64_t first = strip * kernels.lanes;
    return {{view.shape[0], std::min(kernels.lanes, view.shape[1] - first)}, view.strides};
  }
  int64_t first_byte_of(int64_t strip) const {
    return strip * kernels.lanes * view.strides[1] * element_size(type);
  }

  void pack(int64_t index, const std::byte* weight, std::byte* strip) const {
    weight += first_byte_of(index);
    const View own = columns_of(index);
    if (format.has_blocks())
      return pack_words(own, reinterpret_cast<const uint8_t*>(weight), strip);
    const StridedCopy copy(type, own, in_strip(own));
    if (type != element::f32) return copy.run(weight, strip);
    std::vector<float> floats(depth * kernels.lanes);
    copy.run(weight, floats.data());
    convert_reals(kernels, type, floats.data(), format.codes, strip, std::ssize(floats));
  }

  void unpack(int64_t index, const std::byte* strip, std::byte* weight) const {
    weight += first_byte_of(index);
    const View own = columns_of(index);
    if (format.has_blocks()) return unpack_words(own, strip, reinterpret_cast<uint8_t*>(weight));
    const StridedCopy copy(type, in_strip(own), own);
    if (type != element::f32) return copy.run(strip, weight);
    std::vector<float> floats(depth * kernels.lanes);
    convert_reals(kernels, format.codes, strip, type, floats.data(), std::ssize(floats));
    copy.run(floats.data(), weight);
  }

 private:
  View in_strip(const View& own) const { return {own.shape, {kernels.lanes, 1}}; }
  int64_t given_bits() const { return bit_width(type) / per_element; }
  uint32_t code_mask() const { return (1U << given_bits()) - 1; }
  /// Signed codes are moved up to start at zero.
  uint32_t code_sign() const { return are_signed(type) ? (code_mask() + 1) / 2 : 0; }

  /// Calls `body(steps, offset)` for each vector of words that has steps of the model's depth.
  void for_each_vector_of_words(auto body) const {
    const int64_t per_word = 32 / format.bits();
    for (int64_t k = 0; k < depth; k += per_word) {
      body(Interval{k, std::min(k + per_word, depth)},
           (format.bytes_before(k + per_word) - 4) * kernels.lanes);
    }
  }

  void pack_words(const View& own, const uint8_t* codes, std::byte* strip) const {
    const int64_t bits = format.bits(), given = given_bits();
    const int64_t step = own.strides[0], across = own.strides[1], columns = own.shape[1];
    const int shift = std::countr_zero(static_cast<unsigned>(per_element));
    const uint32_t mask = code_mask(), sign = code_sign();
    const bool are_words_already =
        step == 1 && sign == 0 && per_element * bits == 8 && given == bits;
    for_each_vector_of_words([&](Interval steps, int64_t offset) {
      const bool is_copy = are_words_already && steps.size() * bits == 32;
      for (int64_t n = 0; n < columns; ++n) {
        const uint8_t* column = codes + n * across;
        uint32_t word = 0;
        if (is_copy) std::memcpy(&word, column + (steps.begin >> shift), sizeof word);
        for (int64_t k = steps.begin; !is_copy && k < steps.end; ++k) {
          const uint32_t code = column[(k >> shift) * step] >> ((k & (per_element - 1)) * given);
          word |= ((code & mask) ^ sign) << ((k - steps.begin) * bits);
        }
        std::memcpy(strip + offset + n * sizeof word, &word, sizeof word);
      }
    });
  }

  void unpack_words(const View& own, const std::byte* strip, uint8_t* codes) const {
    const int64_t bits = format.bits(), given = given_bits();
    const uint32_t mask = code_mask(), sign = code_sign();
    for_each_vector_of_words([&](Interval steps, int64_t offset) {
      for (int64_t n = 0; n < own.shape[1]; ++n) {
        uint32_t word = 0;
        std::memcpy(&word, strip + offset + n * sizeof word, sizeof word);
        for (int64_t k = steps.begin; k < steps.end; ++k, word >>= bits) {
          const auto [row, place] = std::div(k, per_element);
          uint8_t& element = codes[row * own.strides[0] + n * own.strides[1]];
          element = (place == 0 ? 0 : element) | ((word & mask) ^ sign) << (place * given);
        }
      }
    });
  }
};

void pack_headers(const StripCodes& codes, int64_t index, const Cells& scales, const Cells& zeros,
                  std::byte* strip) {
  const NarrowFormat& format = codes.format;
  const int64_t lanes = codes.kernels.lanes, columns = codes.columns_of(index).shape[1];
  std::array<float, kLineFloats> vector{};
  for (int64_t k = 0; k < format.depth; k += format.block_size) {
    const int64_t block = std::min(k, codes.depth - 1) / format.block_size;
    const auto put = [&](const Cells& cells, element::Type type, int64_t offset) {
      for (int64_t n = 0; n < columns; ++n) vector[n] = cells(block, index * lanes + n);
      std::byte* place = strip + (format.bytes_before(k) + offset) * lanes;
      if (type == element::f32) {
        std::memcpy(place, vector.data(), lanes * kFloatBytes);
      } else {
        convert_reals(codes.kernels, element::f32, vector.data(), type, place, lanes);
      }
    };
    put(scales, format.scales, 0);
    if (format.zeros) put(zeros, *format.zeros, format.scale_bytes());
  }
}

enum StripParameter : uint8_t {
  kStripLanes,
  kStripOffset,
  kStripCodes,
  kStripDepth,
  kStripBlockSize,
  kStripScales,
  kStripZeros,
  kGivenType,
  kGivenPerElement,
  kStripParameters
};

StripCodes strip_codes_in(const Shape& numbers) {
  const auto type_at = [&](StripParameter at) { return static_cast<element::Type>(numbers[at]); };
  NarrowFormat format{type_at(kStripCodes), numbers[kStripDepth], numbers[kStripBlockSize],
                      type_at(kStripScales)};
  if (numbers[kStripZeros] >= 0) format.zeros = type_at(kStripZeros);
  const View view = view_after(numbers, kStripParameters);
  const int64_t per_element = numbers[kGivenPerElement];
  return {kernels_with(numbers[kStripLanes]), format, type_at(kGivenType), per_element,
          view.shape[0] * per_element,        view};
}

std::optional<int64_t> bytes_of_strips(const Shape& numbers, element::Type type) {
  const auto is_within = [&](StripParameter at, int64_t least, int64_t most) {
    return numbers[at] >= least && numbers[at] <= most;
  };
  if (view_after(numbers, kStripParameters).rank() != 2 ||
      numbers[kGivenType] != static_cast<int64_t>(type) ||
      !is_within(kGivenPerElement, 1, bit_width(type)) || !is_within(kStripDepth, 1, 1 << 24) ||
      !is_within(kStripBlockSize, 1, INT32_MAX) || !is_within(kStripOffset, 0, int64_t{1} << 48))
    return std::nullopt;
  const StripCodes codes = strip_codes_in(numbers);
  const NarrowFormat& format = codes.format;
  const bool is_half = format.codes == element::f16 || format.codes == element::bf16;
  const bool suits = format.has_blocks()
                         ? element::size_of(type) == 1
                         : is_half && (type == element::f32 || type == format.codes);
  if (!suits || codes.depth > format.depth || format.depth * format.bits() % 32 != 0 ||
      numbers[kStripOffset] % kFloatBytes != 0 || codes.view.shape[1] > INT32_MAX)
    return std::nullopt;
  return numbers[kStripOffset] + codes.strip_count() * codes.strip_bytes();
}

void unpack_strips(const Shape& numbers, const std::byte* packed, void* weight) {
  const StripCodes codes = strip_codes_in(numbers);
  for (int64_t index = 0; index < codes.strip_count(); ++index) {
    codes.unpack(index, packed + numbers[kStripOffset] + index * codes.strip_bytes(),
                 static_cast<std::byte*>(weight));
  }
}

}  // namespace

const Unpacker kStripUnpacker{"strips", unpack_strips, kStripParameters, bytes_of_strips};

void pack_strips(StepBuilder& steps, const Kernels& kernels, const NarrowFormat& format,
                 int64_t depth, const NarrowColumns& columns, std::byte* strips, int64_t offset) {
  const Tensor given = on_loan(columns.codes);
  const StripCodes codes{
      kernels, format, given.get_element_type(), columns.codes_per_element, depth, view_of(given)};
  steps.team().for_each(codes.strip_count(), [&](int64_t index, int /*thread*/) {
    std::byte* strip = strips + offset + index * codes.strip_bytes();
    codes.pack(index, static_cast<const std::byte*>(given.data()), strip);
    if (!format.has_blocks()) return;
    pack_headers(codes, index, Cells(columns.scales), Cells(columns.zeros), strip);
  });

  // Codes past the depth are not kept, and nor are the bits of a NaN.
  if (codes.view.shape[0] * codes.per_element != depth) return;
  if (codes.type == element::f32 && summary_of(columns.codes).has_huge) return;
  const auto number = [](element::Type type) { return static_cast<int64_t>(type); };
  const Shape numbers{kernels.lanes,
                      offset,
                      number(format.codes),
                      format.depth,
                      format.block_size,
                      number(format.scales),
                      format.zeros ? number(*format.zeros) : -1,
                      number(codes.type),
                      codes.per_element};
  steps.stand_in_for(columns.codes, kStripUnpacker, followed_by_view(numbers, codes.view));
}

}  // namespace ferrule::cpu
