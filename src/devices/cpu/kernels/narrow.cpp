#include "devices/cpu/kernels/narrow.hpp"

#include "base/narrow_types.hpp"
#include "devices/cpu/kernels/narrow_vectors.hpp"
#include "devices/cpu/kernels/scaled_words.hpp"
#include "devices/cpu/kernels/tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

HWY_INLINE Vec normal_levels(hn::Vec<decltype(kWords)> codes) {
  if constexpr (kLanes == kNormalLevels.size()) {
    return hn::TableLookupLanes(Whole().load(kNormalLevels.data()),
                                hn::IndicesFromVec(kFloats, codes));
  }
  return hn::GatherIndex(kFloats, kNormalLevels.data(), codes);
}

/// Goes down a strip. A weight is (what `read_round` gives - fraction) * scale.
template <element::Type kCodes>
class StripReader {
 public:
  static constexpr int kBits = NarrowFormat::bits_of(kCodes);
  static constexpr bool kHasBlocks = kBits < 16;

  Vec scale = splat(1);
  Vec fraction = splat(0);

  /// It is at the start of a block.
  HWY_INLINE StripReader(const NarrowFormat& format, const std::byte* next)
      : format_(format), next_(next) {
    centre_on(splat(format.shared_zero));
  }

  HWY_INLINE void read_header() {
    if constexpr (!kHasBlocks) return;
    fetch_ahead_of(next_);
    scale = take_scales(format_.scales, next_);
    if (!format_.zeros) return;
    if (format_.zeros == element::u8) return centre_on(take_vector<Integer<uint8_t>>(next_));
    const Vec zero = take_vector<Single>(next_), whole = hn::Round(clamp(zero, 0, 255));
    fraction = zero - whole;
    centre_on(whole);
  }

  HWY_INLINE void skip(int64_t steps) { next_ += steps * kLanes * kBits / 8; }

  HWY_INLINE void read_round(Vec (&weights)[kNarrowRound]) {
    FERRULE_UNROLL for (int64_t i = 0; i < kLanes * kBits; i += kCacheLine) {
      fetch_ahead_of(next_ + i);
    }
    hn::Vec<decltype(kUnsigned)> words;
    FERRULE_UNROLL for (int i = 0; i < kNarrowRound; ++i) {
      if constexpr (!kHasBlocks) {
        weights[i] = take_vector<std::conditional_t<kCodes == element::f16, Half, Brain>>(next_);
      } else if constexpr (kCodes == element::nf4) {
        words =
            i == 0 ? hn::BitCast(kUnsigned, take_vector<Single>(next_)) : hn::ShiftRight<4>(words);
        weights[i] = normal_levels(hn::BitCast(kWords, words) & hn::Set(kWords, 15));
      } else {
        const int shift = i * kBits % 32, place = shift % 16 / kBits;
        if (shift == 0) words = hn::BitCast(kUnsigned, take_vector<Single>(next_));
        if (shift == 16) words = hn::ShiftRight<16>(words);
        const auto mask = hn::Set(kUnsigned, ((1U << kBits) - 1) << (shift % 16));
        const auto offset = hn::BitCast(kUnsigned, splat(offset_at(place)));
        weights[i] = as_words(hn::OrAnd(offset, words, mask)) - centres_[place];
      }
    }
  }

 private:
  static constexpr hn::RebindToUnsigned<Floats> kUnsigned{};
  static constexpr int kPlaces = 16 / kBits;

  // In the mantissa of this power of two, a code at this place in half a word counts in ones. So it
  // needs no shift and no conversion.
  static constexpr float offset_at(int place) { return 1 << (23 - place * kBits); }
  HWY_INLINE void centre_on(Vec zero) {
    FERRULE_UNROLL for (int i = 0; i < kPlaces; ++i) centres_[i] = splat(offset_at(i)) + zero;
  }

  const NarrowFormat format_;
  const std::byte* next_;
  Vec centres_[kPlaces];
};

template <element::Type kCodes, int kRows>
HWY_NOINLINE void multiply_strips(const Rows& rows, const Strips& strips, Target output) {
  // Enough sums at once to hide the latency of a multiply-add.
  constexpr int chains = kRows == 1 ? 4 : kRows == 2 ? 2 : 1;
  const NarrowFormat format = strips.format;
  const float* x[kRows];
  FERRULE_UNROLL for (int i = 0; i < kRows; ++i) x[i] = rows.starts[i];
  StripReader<kCodes> reader(format, strips.data);
  for (int64_t column = 0; column < strips.columns; column += kLanes) {
    Vec totals[kRows];
    FERRULE_UNROLL for (Vec& total : totals) total = splat(0);
    for (int64_t first = 0; first < format.depth; first += format.block_size) {
      const int64_t end = std::min(first + format.block_size, format.depth);
      reader.read_header();
      Vec sums[kRows][chains];
      for_each_sum(sums, [](Vec& sum, int, int) FERRULE_INLINE { sum = splat(0); });
      for (int64_t k = first; k < end; k += kNarrowRound) {
        Vec weights[kNarrowRound];
        reader.read_round(weights);
        if (reader.kHasBlocks && format.zeros == element::f32) [[unlikely]] {
          FERRULE_UNROLL for (Vec& weight : weights) weight -= reader.fraction;
        }
        FERRULE_UNROLL for (int u = 0; u < kNarrowRound; ++u) {
          FERRULE_UNROLL for (int i = 0; i < kRows; ++i) {
            sums[i][u % chains] = hn::MulAdd(splat(x[i][k + u]), weights[u], sums[i][u % chains]);
          }
        }
      }
      FERRULE_UNROLL for (int i = 0; i < kRows; ++i) {
        FERRULE_UNROLL for (int j = 1; j < chains; ++j) sums[i][0] += sums[i][j];
        totals[i] = hn::MulAdd(sums[i][0], reader.scale, totals[i]);
      }
    }
    const Part lanes{static_cast<size_t>(std::min(kLanes, strips.columns - column))};
    FERRULE_UNROLL for (int i = 0; i < kRows; ++i)
        lanes.store(totals[i], output.at(i, column).data);
  }
}

/// Gives the weights of a strip, a round at a time, from any round on.
template <element::Type kCodes>
class StripDecoder {
 public:
  HWY_INLINE StripDecoder(const NarrowFormat& format, const std::byte* strip, int64_t first)
      : reader_(format, strip + format.bytes_before(first - first % format.block_size) * kLanes),
        block_size_(format.block_size) {
    start_block();
    reader_.skip(first % block_size_);
    left_ -= first % block_size_;
  }

  HWY_INLINE void read_round(Vec (&weights)[kNarrowRound]) {
    if (left_ == 0) start_block();
    left_ -= kNarrowRound;
    reader_.read_round(weights);
    if constexpr (!StripReader<kCodes>::kHasBlocks) return;
    FERRULE_UNROLL for (Vec& weight : weights) weight = hn::MulAdd(weight, reader_.scale, offset_);
  }

 private:
  HWY_INLINE void start_block() {
    reader_.read_header();
    offset_ = hn::Neg(reader_.fraction) * reader_.scale;
    left_ = block_size_;
  }

  StripReader<kCodes> reader_;
  int64_t block_size_;
  int64_t left_ = 0;
  Vec offset_;
};

// A scaled panel gets the very words that `ScaledForm::pack` would make, so its terms hold.
template <element::Type kCodes>
HWY_NOINLINE void expand_strips(const Expansion& expansion) {
  const Strips& strips = expansion.strips;
  const Interval depth = expansion.depth;
  const Arithmetic arithmetic = expansion.arithmetic;
  const float* const terms = expansion.terms;
  float* const panel = expansion.panel;
  const int64_t width = round_up(strips.columns, kLanes);
  const int64_t words = words_for(arithmetic, depth.size());
  const bool is_scaled = arithmetic != Arithmetic::f32;
  if (is_scaled) std::copy_n(terms, kTermWords * width, panel);
  for (int64_t column = 0; column < width; column += kLanes) {
    const std::byte* strip = strips.data + column * strips.format.column_bytes();
    float* target = panel + (is_scaled ? kTermWords * width : 0) + column;
    const auto write_words = [&](auto word_at, auto... decoders) FERRULE_INLINE {
      for (int64_t k = 0; k < words; k += kNarrowRound) {
        Vec weights[sizeof...(decoders)][kNarrowRound];
        int index = 0;
        (decoders.read_round(weights[index++]), ...);
        FERRULE_UNROLL for (int u = 0; u < kNarrowRound; ++u, target += width) {
          Whole().store(word_at(k + u, weights[0][u], weights[sizeof...(decoders) - 1][u]), target);
        }
      }
    };
    const StripDecoder<kCodes> decoder(strips.format, strip, depth.begin);
    if (!is_scaled) {
      write_words([](int64_t, Vec weight, Vec) FERRULE_INLINE { return weight; }, decoder);
      continue;
    }
    const float* inverses = expansion.inverses + depth.begin;
    const Vec scale = Whole().load(terms + (kTermWords + kScaleTerm) * width + column);
    const Vec factor = hn::IfThenZeroElse(scale == splat(0), splat(1) / scale);
    if (is_int16(arithmetic)) {
      write_words(
          [&](int64_t k, Vec low, Vec high) FERRULE_INLINE {
            return rounded_words(low * splat(inverses[k]), high * splat(inverses[k + words]),
                                 factor);
          },
          decoder, StripDecoder<kCodes>(strips.format, strip, depth.begin + words));
    } else {
      write_words([&](int64_t k, Vec weight, Vec)
                      FERRULE_INLINE { return weight * splat(inverses[k]) * factor; },
                  decoder);
    }
  }
}

HWY_INLINE void with_codes(element::Type codes, auto body) {
  using enum element::Type;
  if (codes == u4) return body(std::integral_constant<element::Type, u4>());
  if (codes == nf4) return body(std::integral_constant<element::Type, nf4>());
  if (codes == u8) return body(std::integral_constant<element::Type, u8>());
  if (codes == f16) return body(std::integral_constant<element::Type, f16>());
  body(std::integral_constant<element::Type, bf16>());
}

class SimdNarrowKernels final : public NarrowKernels {
 public:
  void multiply(const Rows& rows, const Strips& strips, Target output) const override {
    with_codes(strips.format.codes, [&](auto kCodes) {
      with_constant<kMostStreamedRows>(
          rows.count, [&](auto kRows) { multiply_strips<kCodes, kRows>(rows, strips, output); });
    });
  }
  const ByteRowKernels& on_bytes() const override { return byte_row_kernels(); }
  void expand(const Expansion& expansion) const override {
    with_codes(expansion.strips.format.codes,
               [&](auto kCodes) { expand_strips<kCodes>(expansion); });
  }
};

constexpr SimdNarrowKernels kNarrowKernels;

}  // namespace

const NarrowKernels& SimdKernels::narrow() const { return kNarrowKernels; }

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
