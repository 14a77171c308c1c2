#include "devices/cpu/kernels/code_vectors.hpp"
#include "devices/cpu/kernels/narrow_vectors.hpp"
#include "devices/cpu/kernels/tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// The low halves of a word's bytes are the even steps of its round, and the high ones the odd.
constexpr auto kEvenStepsFirst = [] {
  std::array<int32_t, kLanes> order{};
  for (int i = 0; i < kLanes; ++i) order[i] = (i / 8 * 8 + i % 4 * 2 + i % 8 / 4) % kLanes;
  return order;
}();

constexpr float kMostByte = 127;

template <int kParts>
HWY_NOINLINE bool round_row(const NarrowFormat format, const float* row, float* rounded) {
  const auto order = hn::SetTableIndices(kFloats, kEvenStepsFirst.data());
  const int64_t size = byte_row_size(format);
  const int32_t zero = format.zeros ? 0 : format.shared_zero;
  bool is_regular = true;
  for (int64_t first = 0; first < format.depth; first += format.block_size) {
    const int64_t count = std::min(format.block_size, format.depth - first);
    // Without their signs, floats are in the order of their bits, and NaN is the largest.
    auto largest_bits = hn::Zero(kInts);
    for_each_vector(count, [&](auto lanes, int64_t k) FERRULE_INLINE {
      largest_bits = hn::Max(largest_bits, as_ints(hn::Abs(lanes.load(row + first + k))));
    });
    const float largest = hn::GetLane(as_words(hn::MaxOfLanes(kInts, largest_bits)));
    const bool is_usable = largest >= 0x1p-100F;
    is_regular &= largest == 0 || (is_usable && largest <= 0x1p100F);

    const Vec factor = splat(is_usable ? kMostByte / largest : 0);
    Vec sums[kParts];
    FERRULE_UNROLL for (int part = 0; part < kParts; ++part) sums[part] = splat(0);
    for_each_vector(count, [&](auto lanes, int64_t k) FERRULE_INLINE {
      Vec rest = hn::TableLookupLanes(lanes.load(row + first + k), order), times = factor;
      FERRULE_UNROLL for (int part = 0; part < kParts; ++part) {
        const auto steps = nearest_ints(rest * times);
        sums[part] = add_ints(sums[part], as_words(steps));
        // Half a vector too much is overwritten by the next block's terms.
        hn::StoreU(hn::DemoteTo(kTag<int8_t>, steps), kTag<int8_t>,
                   reinterpret_cast<int8_t*>(rounded + part * size + kByteTermWords) + k);
        rest = hn::MulSub(rest, times, hn::ConvertTo(kFloats, steps));
        times = splat(2 * kMostByte);
      }
    });
    float scale = largest / kMostByte;
    FERRULE_UNROLL for (int part = 0; part < kParts; ++part, scale *= 1 / (2 * kMostByte)) {
      const int32_t sum = hn::GetLane(hn::SumOfLanes(kInts, as_ints(sums[part])));
      rounded[part * size + kByteScale] = scale;
      rounded[part * size + kByteSum] = std::bit_cast<float>(-sum);
      rounded[part * size + kByteStart] = std::bit_cast<float>(-sum * zero);
    }
    rounded += kByteTermWords + count / kWordBytes;
  }
  return is_regular;
}

// On both sides of a loop, this stops g++ 12 from moving the sums about within it.
HWY_INLINE void keep_in_register([[maybe_unused]] Vec& sum) {
#if FERRULE_HAS_AVX2
  asm volatile("" : "+v"(sum.raw));
#endif
}

/// Goes down adjacent strips, which start at `strip`. `fetch(place)` is called for each vector of
/// the first.
template <int kRows, int kVectors>
HWY_INLINE void multiply_blocks(Vec (&totals)[kRows][kVectors], const NarrowFormat& format,
                                Source rounded, const std::byte* strip, auto fetch) {
  const int64_t strip_bytes = format.column_bytes() * kLanes;
  const int64_t block_size = format.block_size, header_bytes = format.header_bytes() * kLanes;
  const auto nibbles = hn::Set(kInts, 0x0F0F0F0F);
  const float* words = rounded.data;
  const auto word = [&](int row, int64_t k)
                        FERRULE_INLINE { return splat(words[row * rounded.stride + k]); };
  for_each_sum(totals, [](Vec& total, int, int) FERRULE_INLINE { total = splat(0); });
  for (int64_t left = format.depth; left > 0; left -= block_size) {
    const std::byte* const header = strip;
    const float* const terms = words;
    Vec sums[kRows][kVectors];
    for_each_sum(sums, [&](Vec& sum, int i, int) FERRULE_INLINE { sum = word(i, kByteStart); });
    if (format.zeros) [[unlikely]] {
      const auto* zeros = reinterpret_cast<const uint8_t*>(header + header_bytes - kLanes);
      for_each_sum(sums, [&](Vec& sum, int i, int j) FERRULE_INLINE {
        accumulate_int16_vnni(sum, load_widened(zeros + j / kLanes * strip_bytes),
                              word(i, kByteSum));
      });
    }
    for_each_sum(sums, [](Vec& sum, int, int) FERRULE_INLINE { keep_in_register(sum); });
    fetch(strip);
    strip += header_bytes;
    words += kByteTermWords;
    // With std::min, whose arguments are references, g++ 12 leaves the sums in memory.
    const float* const end = words + (left < block_size ? left : block_size) / kWordBytes;
    do {
      fetch(strip);
      const auto add_half = [&](int half) FERRULE_INLINE {
        Vec codes[kVectors];
        FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) {
          const auto* place = reinterpret_cast<const int32_t*>(strip + j * strip_bytes);
          const auto both = hn::LoadU(kInts, place);
          codes[j] = as_words((half == 0 ? both : hn::ShiftRight<4>(both)) & nibbles);
        }
        for_each_sum(sums, [&](Vec& sum, int i, int j) FERRULE_INLINE {
          accumulate_int8_vnni(sum, codes[j / kLanes], word(i, half));
        });
      };
      add_half(0);
      add_half(1);
      strip += kByteLanes;
      words += 2;
    } while (words < end);
    for_each_sum(sums, [](Vec& sum, int, int) FERRULE_INLINE { keep_in_register(sum); });
    Vec scales[kVectors];
    FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) {
      const std::byte* place = header + j * strip_bytes;
      scales[j] = take_scales(format.scales, place);
    }
    auto* own_totals = totals;
    if constexpr (2 * kRows * kVectors > kRegisters)
      asm volatile("" : "+r"(own_totals));  // to memory
    for_each_sum(sums, [&](Vec& sum, int i, int j) FERRULE_INLINE {
      Vec& total = own_totals[i][j / kLanes];
      total = hn::MulAdd(to_reals(sum) * splat(terms[i * rounded.stride + kByteScale]),
                         scales[j / kLanes], total);
    });
  }
}

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_byte_tiles(Source rounded, int64_t tiles, const Strips& strips,
                                      Target output, Lookahead& lookahead) {
  const NarrowFormat format = strips.format;
  Lookahead ahead = lookahead;  // in registers
  for (int64_t row = 0; row < tiles * kRows; row += kRows) {
    Vec totals[kRows][kVectors];
    multiply_blocks(totals, format, rounded.at(row, 0), strips.data,
                    [&](const std::byte*) FERRULE_INLINE { ahead.fetch<kVectors * kLanes>(); });
    for_each_sum(totals, [&](Vec& total, int i, int j) FERRULE_INLINE {
      store_words(total, output.at(row + i, j).data, strips.columns - j);
    });
  }
  lookahead = ahead;
}

class SimdByteRowKernels final : public ByteRowKernels {
 public:
  bool round(const NarrowFormat& format, const float* row, int64_t parts,
             float* rounded) const override {
    return (parts == 1 ? round_row<1> : round_row<kExactParts>)(format, row, rounded);
  }
  void multiply_parts(const float* rounded, const Strips& strips, float* output) const override;
  void multiply_rows(const float* rounded, int64_t rows, const Strips& strips,
                     Target output) const override;
};

void SimdByteRowKernels::multiply_parts(const float* rounded, const Strips& strips,
                                        float* output) const {
  const NarrowFormat format = strips.format;
  const Source parts{rounded, byte_row_size(format)};
  const int64_t column_bytes = format.column_bytes();
  for (int64_t column = 0; column < strips.columns; column += kLanes) {
    Vec totals[kExactParts][1];
    multiply_blocks(totals, format, parts, strips.data + column * column_bytes,
                    [](const std::byte* place) FERRULE_INLINE { fetch_ahead_of(place); });
    store_words(totals[0][0] + (totals[1][0] + totals[2][0]), output + column,
                strips.columns - column);
  }
}

void SimdByteRowKernels::multiply_rows([[maybe_unused]] const float* rounded,
                                       [[maybe_unused]] int64_t rows,
                                       [[maybe_unused]] const Strips& strips,
                                       [[maybe_unused]] Target output) const {
#if FERRULE_HAS_AVX2  // no other set has VNNI
  const Source all{rounded, byte_row_size(strips.format)};
  const int64_t column_bytes = strips.format.column_bytes();
  // With AVX-512, two vectors leave registers for the totals too. Four were slower on Zen 5.
  constexpr int vectors = 2;
  for (int64_t column = 0; column < strips.columns; column += vectors * kLanes) {
    const Strips own{strips.format, strips.data + column * column_bytes,
                     std::min(vectors * kLanes, strips.columns - column)};
    for_each_run_of_tiles<kTileRows, vectors, 1>(
        {rows, own.columns}, reinterpret_cast<const float*>(own.data + own.columns * column_bytes),
        [&](auto kRows, auto kVectors, int64_t first_row, int64_t tiles, Lookahead& ahead) {
          multiply_byte_tiles<kRows, kVectors>(all.at(first_row, 0), tiles, own,
                                               output.at(first_row, column), ahead);
        });
  }
#endif
}

constexpr SimdByteRowKernels kByteRowKernels;

}  // namespace

const ByteRowKernels& byte_row_kernels() { return kByteRowKernels; }

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
