#include "devices/cpu/narrow/narrow_matrix.hpp"

#include <cmath>

#include "graph/encoded_weights.hpp"
#include "ops/formula.hpp"
#include "ops/packed_codes.hpp"
#include "ops/quantization.hpp"

namespace ferrule::cpu {
namespace {

// A second form of f32 weights pays only where they come from memory each time: 256 KB of them.
constexpr int64_t kLeastHalvedWeights = 1 << 16;

/// The smallest type that holds all of these floats exactly.
element::Type least_real_type(const Tensor& compact) {
  const WeightSummary summary = summary_of(compact);
  return summary.fits_bf16 ? element::bf16 : summary.fits_f16 ? element::f16 : element::f32;
}

}  // namespace

NarrowMatrix::NarrowMatrix(Value weights, NarrowColumns part, element::Type codes,
                           int64_t block_size)
    : format_{codes, round_up(weights.shape()[0].value(), 2 * kNarrowRound)},
      depth_(weights.shape()[0].value()),
      columns_(weights.shape()[1].value()),
      parts_{std::move(part)} {
  if (block_size < depth_) format_.block_size = block_size;
  add_to_identity(depth_);
  add_to_identity(block_size);
  for (const Value input : weights.node().inputs) add_to_identity(identity_of(input.constant()));
}

void NarrowMatrix::add_to_identity(uint64_t mark) {
  constexpr uint64_t odd = 0x9E3779B97F4A7C15;  // 2^64 over the golden ratio
  identity_ = static_cast<int64_t>((static_cast<uint64_t>(identity_) + mark) * odd);
}

std::shared_ptr<const NarrowMatrix> NarrowMatrix::of(Value weights) {
  if (weights.rank() != 2 || weights.type() != element::f32) return nullptr;
  if (const Tensor& floats = weights.constant()) {
    return floats.get_size() < kLeastHalvedWeights ? nullptr : of_reals(weights, floats);
  }
  if (!is_encoded_weight(weights) || product(weights.shape()) == 0) return nullptr;
  if (const auto* op = weights.op<ops::DequantizePacked>()) {
    return of_codes(weights, op->bits, 8 / op->bits, op->block_size, op->least_bits);
  }
  const auto* op = weights.op<ops::Dequantize>();
  if (op == nullptr) return nullptr;
  const element::Type type = weights.input(0).type();
  if (type == element::f16 || type == element::bf16) {
    const bool only_widens = scalar_of(weights.input(1)) == 1 && scalar_of(weights.input(2)) == 0;
    return only_widens ? of_reals(weights, weights.input(0).constant()) : nullptr;
  }
  const bool are_integers =
      !element::is_real(type) && type != element::boolean && bit_width(type) <= 8;
  if (!are_integers && (type != element::nf4 || scalar_of(weights.input(2)) != 0)) return nullptr;
  if (op->block_size > 1 && op->axis != 0) return nullptr;
  const auto has_one_row = [](Value x) { return x.rank() == 0 || x.shape()[0] == 1; };
  const bool is_one_block = has_one_row(weights.input(1)) && has_one_row(weights.input(2));
  return of_codes(weights, bit_width(type), 1,
                  is_one_block ? weights.shape()[0].value() : op->block_size, 32);
}

std::shared_ptr<const NarrowMatrix> NarrowMatrix::of_reals(Value weights, const Tensor& reals) {
  if (!view_of(reals).is_compact()) return nullptr;
  element::Type type = reals.get_element_type();
  // The oldest instruction set would not keep them so.
  if (type == element::f16 && summary_of(reals).has_huge) return nullptr;
  if (type == element::f32) type = least_real_type(reals);
  if (type == element::f32) return nullptr;
  return std::make_shared<NarrowMatrix>(NarrowMatrix(weights, {reals}, type, reals.get_shape()[0]));
}

std::shared_ptr<const NarrowMatrix> NarrowMatrix::of_codes(Value weights, int bits, int per_element,
                                                           int64_t block_size, int least_bits) {
  const Shape shape = to_shape(weights.shape());
  if (block_size < shape[0] && block_size % kNarrowRound != 0) return nullptr;
  const Tensor& codes = weights.input(0).constant();
  Tensor scales = weights.input(1).constant();
  if (!view_of(scales).is_compact()) scales = clone(scales);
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

  const element::Type unsigned_codes = bits == 8 ? element::u8 : element::u4;
  NarrowMatrix matrix(weights, {codes, per_element, for_each_block(scales), for_each_block(zeros)},
                      codes.get_element_type() == element::nf4 ? element::nf4 : unsigned_codes,
                      block_size);
  matrix.least_bits_ = least_bits;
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
         least_bits_ == next.least_bits_;
}

void NarrowMatrix::append(const NarrowMatrix& next) {
  columns_ += next.columns_;
  parts_.insert(parts_.end(), next.parts_.begin(), next.parts_.end());
  add_to_identity(next.identity_);
}

void NarrowMatrix::pack(StepBuilder& steps, const Kernels& kernels, std::byte* strips) const {
  int64_t offset = 0;
  for (const NarrowColumns& part : parts_) {
    pack_strips(steps, kernels, format_, depth_, part, strips, offset);
    offset += part.codes.get_shape()[1] * format_.column_bytes();
  }
}

}  // namespace ferrule::cpu
