// The kernels that go along rows of codes: packing, pooling, and the ways to and from reals.
#include "devices/cpu/kernels/code_vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// For each of up to a vector of columns, the bytes at these four offsets, as i8.
HWY_INLINE Vec gather_words(const CodeColumns& source, const int64_t* offsets, int64_t column) {
  const int64_t count = std::min(kLanes, source.columns - column);
  const uint8_t* first = source.data + column * source.column_stride;
  int present = 0;
  bool are_adjacent = true;
  for (; present < kWordBytes && offsets[present] != CodeColumns::kNowhere; ++present) {
    are_adjacent &= offsets[present] == offsets[0] + present;
  }

  auto words = hn::Zero(kInts);
  if (source.column_stride == 1) {
    for (int i = 0; i < present; ++i) {
      words |= hn::ShiftLeftSame(as_ints(load_widened(first + offsets[i], count)), 8 * i);
    }
  } else {
    std::array<uint8_t, kByteLanes> bytes{};
    for (int64_t lane = 0; lane < count; ++lane, first += source.column_stride) {
      if (are_adjacent && present == kWordBytes) {
        std::memcpy(&bytes[lane * kWordBytes], first + offsets[0], kWordBytes);
      } else {
        for (int i = 0; i < present; ++i) bytes[lane * kWordBytes + i] = first[offsets[i]];
      }
    }
    words = hn::BitCast(kInts, hn::LoadU(kBytes, bytes.data()));
  }
  const uint32_t signs = source.is_unsigned ? 0x80808080U >> (8 * (kWordBytes - present)) : 0;
  return as_words(words ^ hn::IfThenElseZero(hn::FirstN(kInts, count),
                                             hn::Set(kInts, static_cast<int32_t>(signs))));
}

}  // namespace

void SimdCodeKernels::pack(const CodeColumns& source, float* panel) const {
  const int64_t width = round_up(source.columns, kLanes);
  for (int64_t column = 0; column < width; column += kLanes) {
    Vec sums[1][1] = {{splat(0)}};
    Bytes spans = hn::Zero(kBytes);
    float* next = panel + kCodePanelHeader * width + column;
    for (size_t k = 0; k < source.offsets.size(); k += kWordBytes, next += width) {
      const Vec words = gather_words(source, &source.offsets[k], column);
      Whole().store(words, next);
      WidenedSteps::multiply(
          sums, [](int) FERRULE_INLINE { return splat_int(0x01010101); },
          [&](int) FERRULE_INLINE { return words; });
      spans = hn::Max(spans, as_bytes(words) + hn::Set(kBytes, kSmallWeight));
    }
    Whole().store(sums[0][0], panel + kWeightSums * width + column);
    Whole().store(as_words(spans), panel + kWeightSpans * width + column);
  }
}

void SimdCodeKernels::sum_rows(const CodeRows& rows, int32_t* sums) const {
  constexpr hn::Repartition<uint64_t, Floats> longs;
  for (int64_t row = 0; row < rows.count; ++row) {
    auto total = hn::Zero(longs);
    for (int64_t segment = 0; segment < rows.segments; ++segment) {
      const uint8_t* codes = rows.starts[segment * rows.count + row];
      for (int64_t i = 0; i < rows.segment_bytes; i += kByteLanes) {
        total += hn::SumsOf8(load_bytes(kBytes, codes + i, rows.segment_bytes - i));
      }
    }
    sums[row] = static_cast<int32_t>(hn::GetLane(hn::SumOfLanes(longs, total)));
  }
}

void SimdCodeKernels::maximize(const CodeRows& rows, uint8_t* output) const {
  const CodeRows own = rows;  // which the stores below cannot change
  for (int64_t row = 0; row < own.count; ++row, output += own.segment_bytes) {
    for (int64_t i = 0; i < own.segment_bytes; i += kByteLanes) {
      const int64_t left = own.segment_bytes - i;
      Bytes greatest = hn::Zero(kBytes);
      for (int64_t segment = 0; segment < own.segments; ++segment) {
        const uint8_t* codes = own.starts[segment * own.count + row];
        greatest = hn::Max(greatest, load_bytes(kBytes, codes + i, left));
      }
      store_bytes(greatest, output + i, left);
    }
  }
}

void SimdCodeKernels::quantize(const float* reals, const Rounding& rounding, uint8_t* codes,
                               int64_t count) const {
  const Rounder round(rounding);
  const Vec scale = splat(rounding.coding.scale);
  const auto convert = [&](int64_t first, int64_t left) FERRULE_INLINE {
    Vec steps[kWordBytes];
    FERRULE_UNROLL for (int j = 0; j < kWordBytes; ++j) {
      steps[j] = load_words(reals + first + j * kLanes, std::max<int64_t>(left - j * kLanes, 0));
      steps[j] /= scale;
    }
    store_bytes(round(steps), codes + first, left);
  };
  int64_t i = 0;
  for (; i + kByteLanes <= count; i += kByteLanes) convert(i, kByteLanes);
  if (i < count) convert(i, count - i);
}

void SimdCodeKernels::dequantize(const uint8_t* codes, ops::Coding coding, float* reals,
                                 int64_t count) const {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec steps = add_ints(load_widened(codes + i, count - i), splat_int(-coding.zero_point));
    store_words(to_reals(steps) * splat(coding.scale), reals + i, count - i);
  }
}

void SimdCodeKernels::look_up(const uint8_t* bytes, const ByteTable& table, uint8_t* output,
                              int64_t count) const {
  for (int64_t i = 0; i < count; i += kByteLanes) {
    store_bytes(look_up_bytes(load_bytes(kBytes, bytes + i, count - i), table), output + i,
                count - i);
  }
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
