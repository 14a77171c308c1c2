#include "devices/cpu/narrow_matrix.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/narrow_types.hpp"
#include "graph/encoded_weights.hpp"
#include "ops/formula.hpp"
#include "ops/packed_codes.hpp"
#include "ops/quantization.hpp"

namespace ferrule::cpu {
namespace {

// A second form of f32 weights pays only where they come from memory each time: 256 KB of them.
constexpr int64_t kLeastHalvedWeights = 1 << 16;

/// With no gaps, in any order.
bool is_compact(const Tensor& tensor) {
  const View view = view_of(tensor);
  return view.is_dense(view.order());
}

template <class T>
std::span<const T> elements_of(const Tensor& compact) {
  return {static_cast<const T*>(compact.data()), compact.get_size()};
}

/// The smallest type that holds all of these floats exactly.
element::Type least_real_type(const Tensor& compact) {
  constexpr uint32_t past_bf16 = 0xFFFF, past_f16 = 0x1FFF;
  uint32_t used = 0;
  for (const float x : elements_of<float>(compact)) {
    used |= std::bit_cast<uint32_t>(x);
    if ((used & past_f16) != 0) return element::f32;
  }
  if ((used & past_bf16) == 0) return element::bf16;
  const auto is_in_range = [](float x) {
    const float size = std::abs(x), least_steps = size * 0x1p24F;
    return size < 0x1p-14F ? least_steps == std::trunc(least_steps) : size <= 65504;
  };
  return std::ranges::all_of(elements_of<float>(compact), is_in_range) ? element::f16
                                                                       : element::f32;
}

/// For a float that the type holds exactly.
uint16_t halved(float x, element::Type type) {
  const auto bits = std::bit_cast<uint32_t>(x);
  if (type == element::bf16) return bits >> 16;
  return (bits >> 16 & 0x8000) | std::bit_cast<uint32_t>(std::abs(x) * 0x1p-112F) >> 13;
}

bool are_signed(element::Type codes) {
  return codes == element::i8 || codes == element::i4 || codes == element::i2;
}

/// Reads a matrix of any strides.
template <class T>
class Cells {
 public:
  explicit Cells(const Tensor& matrix)
      : data_(static_cast<const T*>(matrix.data())), strides_(view_of(matrix).strides) {}
  T operator()(int64_t row, int64_t column) const {
    return data_[row * strides_[0] + column * strides_[1]];
  }

 private:
  const T* data_;
  std::vector<int64_t> strides_;
};

/// Writes a vector, of which these columns have an element and the rest stays zero.
template <class T>
void put_vector(std::byte*& next, Interval columns, int64_t lanes, auto element_at) {
  for (int64_t i = 0; i < columns.size(); ++i) {
    const auto element = static_cast<T>(element_at(columns.begin + i));
    std::memcpy(next + i * sizeof(T), &element, sizeof(T));
  }
  next += lanes * sizeof(T);
}

}  // namespace

NarrowMatrix::NarrowMatrix(Value weights, Part part, element::Type codes, int64_t block_size)
    : format_{codes, round_up(weights.shape()[0].value(), 2 * kNarrowRound)},
      depth_(weights.shape()[0].value()),
      columns_(weights.shape()[1].value()),
      parts_{std::move(part)},
      identity_{depth_, block_size} {
  if (block_size < depth_) format_.block_size = block_size;
  for (const Value input : weights.node().inputs) {
    const Tensor& source = input.constant();
    identity_.insert(identity_.end(), {reinterpret_cast<intptr_t>(source.data()),
                                       static_cast<int64_t>(source.get_size())});
  }
}

std::shared_ptr<const NarrowMatrix> NarrowMatrix::of(Value weights) {
  if (weights.rank() != 2 || weights.type() != element::f32) return nullptr;
  if (const Tensor& floats = weights.constant()) {
    return floats.get_size() < kLeastHalvedWeights ? nullptr : of_reals(weights, floats);
  }
  if (!is_encoded_weight(weights) || product(weights.shape()) == 0) return nullptr;
  if (const auto* op = weights.op<ops::DequantizePacked>()) {
    return of_codes(weights, op->bits, 8 / op->bits, op->block_size, op->allows_16_bits);
  }
  const auto* op = weights.op<ops::Dequantize>();
  if (op == nullptr) return nullptr;
  const element::Type type = weights.input(0).type();
  if (type == element::f16 || type == element::bf16) {
    const bool only_widens = scalar_of(weights.input(1)) == 1 && scalar_of(weights.input(2)) == 0;
    return only_widens ? of_reals(weights, weights.input(0).constant()) : nullptr;
  }
  if (element::is_real(type) || type == element::boolean || bit_width(type) > 8) return nullptr;
  if (op->block_size > 1 && op->axis != 0) return nullptr;
  const auto has_one_row = [](Value x) { return x.rank() == 0 || x.shape()[0] == 1; };
  const bool is_one_block = has_one_row(weights.input(1)) && has_one_row(weights.input(2));
  return of_codes(weights, bit_width(type), 1,
                  is_one_block ? weights.shape()[0].value() : op->block_size, false);
}

std::shared_ptr<const NarrowMatrix> NarrowMatrix::of_reals(Value weights, const Tensor& reals) {
  if (!is_compact(reals)) return nullptr;
  element::Type type = reals.get_element_type();
  // The oldest instruction set would not keep them so.
  const auto is_not_finite = [](uint16_t half) { return (half & 0x7C00) == 0x7C00; };
  if (type == element::f16 && std::ranges::any_of(elements_of<uint16_t>(reals), is_not_finite)) {
    return nullptr;
  }
  if (type == element::f32) type = least_real_type(reals);
  if (type == element::f32) return nullptr;
  return std::make_shared<NarrowMatrix>(NarrowMatrix(weights, {reals}, type, reals.get_shape()[0]));
}

std::shared_ptr<const NarrowMatrix> NarrowMatrix::of_codes(Value weights, int bits, int per_element,
                                                           int64_t block_size,
                                                           bool allows_16_bits) {
  const Shape shape = to_shape(weights.shape());
  if (block_size < shape[0] && block_size % kNarrowRound != 0) return nullptr;
  const Tensor& codes = weights.input(0).constant();
  Tensor scales = weights.input(1).constant();
  if (!is_compact(scales)) scales = clone(scales);
  // Signed codes are moved up to start at zero, and their zero points with them.
  const Tensor zeros = clone(convert(weights.input(2).constant(), element::f32));
  const std::span all_zeros(zeros.data<float>(), zeros.get_size());
  if (are_signed(codes.get_element_type())) {
    for (float& zero : all_zeros) zero += static_cast<float>(1 << (bits - 1));
  }
  const auto is_byte = [](float x) { return x >= 0 && x <= 255 && x == std::trunc(x); };
  const auto for_each_block = [&](const Tensor& parameter) {
    return with_view(parameter,
                     view_of(parameter).broadcast({ceil_div(shape[0], block_size), shape[1]}));
  };

  NarrowMatrix matrix(weights, {codes, per_element, for_each_block(scales), for_each_block(zeros)},
                      bits == 8 ? element::u8 : element::u4, block_size);
  matrix.allows_16_bits_ = allows_16_bits;
  NarrowFormat& format = matrix.format_;
  format.scales = least_real_type(scales);
  if (!std::ranges::all_of(all_zeros, is_byte)) {
    format.zeros = element::f32;
  } else if (std::ranges::count(all_zeros, all_zeros[0]) < std::ssize(all_zeros)) {
    format.zeros = element::u8;
  } else {
    format.shared_zero = static_cast<uint8_t>(all_zeros[0]);
  }
  return std::make_shared<NarrowMatrix>(std::move(matrix));
}

// No strip may have columns of two parts.
bool NarrowMatrix::can_be_followed_by(const NarrowMatrix& next) const {
  return columns_ % kLineFloats == 0 && format_ == next.format_ && depth_ == next.depth_ &&
         allows_16_bits_ == next.allows_16_bits_;
}

void NarrowMatrix::append(const NarrowMatrix& next) {
  columns_ += next.columns_;
  parts_.insert(parts_.end(), next.parts_.begin(), next.parts_.end());
  identity_.insert(identity_.end(), next.identity_.begin(), next.identity_.end());
}

void NarrowMatrix::pack(Team& team, int64_t lanes, std::byte* strips) const {
  for (const Part& part : parts_) {
    const int64_t columns = part.codes.get_shape()[1];
    team.for_each(ceil_div(columns, lanes), [&](int64_t index, int /*thread*/) {
      const Interval own{index * lanes, std::min((index + 1) * lanes, columns)};
      std::byte* strip = strips + own.begin * format_.column_bytes();
      format_.has_blocks() ? pack_blocks(part, own, lanes, strip)
                           : pack_reals(part, own, lanes, strip);
    });
    strips += columns * format_.column_bytes();
  }
}

void NarrowMatrix::pack_reals(const Part& part, Interval columns, int64_t lanes,
                              std::byte* strip) const {
  const auto put_all = [&](auto bits_at) {
    for (int64_t k = 0; k < depth_; ++k) {
      put_vector<uint16_t>(strip, columns, lanes, [&](int64_t n) { return bits_at(k, n); });
    }
  };
  if (part.codes.get_element_type() != element::f32) return put_all(Cells<uint16_t>(part.codes));
  put_all([floats = Cells<float>(part.codes), type = format_.codes](int64_t k, int64_t n) {
    return halved(floats(k, n), type);
  });
}

void NarrowMatrix::pack_blocks(const Part& part, Interval columns, int64_t lanes,
                               std::byte* strip) const {
  const Cells<uint8_t> codes(part.codes);
  const Cells<float> scales(part.scales), zeros(part.zeros);
  const element::Type type = part.codes.get_element_type();
  const int given_bits = bit_width(type) / part.codes_per_element;
  const int64_t bits = format_.bits(), per_word = 32 / bits;
  const int per_element_shift = std::countr_zero(static_cast<unsigned>(part.codes_per_element));
  const uint32_t mask = (1U << given_bits) - 1, sign = are_signed(type) ? (mask + 1) / 2 : 0;
  const auto word_at = [&](int64_t first, int64_t n) {
    uint32_t word = 0;
    for (int64_t k = first; k < std::min(first + per_word, depth_); ++k) {
      const int64_t place = k & (part.codes_per_element - 1);
      const uint32_t code = codes(k >> per_element_shift, n) >> (place * given_bits);
      word |= ((code & mask) ^ sign) << ((k - first) * bits);
    }
    return word;
  };

  for (int64_t k = 0; k < format_.depth; k += per_word) {
    if (k % format_.block_size == 0) {
      const int64_t block = std::min(k, depth_ - 1) / format_.block_size;
      const auto scale = [&](int64_t n) { return scales(block, n); };
      const auto half_scale = [&](int64_t n) { return halved(scale(n), format_.scales); };
      const auto zero = [&](int64_t n) { return zeros(block, n); };
      format_.scales == element::f32 ? put_vector<float>(strip, columns, lanes, scale)
                                     : put_vector<uint16_t>(strip, columns, lanes, half_scale);
      if (format_.zeros == element::f32) put_vector<float>(strip, columns, lanes, zero);
      if (format_.zeros == element::u8) put_vector<uint8_t>(strip, columns, lanes, zero);
    }
    put_vector<uint32_t>(strip, columns, lanes, [&](int64_t n) { return word_at(k, n); });
  }
}

}  // namespace ferrule::cpu
