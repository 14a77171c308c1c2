#include "devices/cpu/kernels/decoder.hpp"

#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

/// Fetches some rows, a share at a time, so that waiting for them overlaps the arithmetic.
class RowFetcher {
 public:
  HWY_INLINE RowFetcher(Source rows, Extent extent, int64_t shares)
      : rows_(rows), extent_(extent), share_(ceil_div(extent.rows, shares)) {}

  HWY_INLINE void fetch_share() {
    for (const int64_t end = std::min(row_ + share_, extent_.rows); row_ < end; ++row_) {
      const float* row = rows_.data + row_ * rows_.stride;
      for (int64_t i = 0; i < extent_.columns; i += kLineFloats) __builtin_prefetch(row + i, 0, 2);
    }
  }

 private:
  Source rows_;
  Extent extent_;
  int64_t share_;
  int64_t row_ = 0;
};

/// Lane `i` gets the sum of the lanes of `term(first + i)`, once `kCount` is `kLanes`.
template <int kCount>
HWY_INLINE Vec sum_each(int64_t first, const auto& term) {
  if constexpr (kCount == 1) {
    return term(first);
  } else {
    const Vec low = sum_each<kCount / 2>(first, term);
    const Vec high = sum_each<kCount / 2>(first + kCount / 2, term);
    return hn::ConcatEven(kFloats, high, low) + hn::ConcatOdd(kFloats, high, low);
  }
}

// Past the last key, it repeats that one.
HWY_INLINE void score_keys(const KeyBlock& block, float* scores) {
  RowFetcher ahead(block.upcoming_keys, {block.upcoming_count, block.depth},
                   ceil_div(block.count, kLanes));
  for (int64_t first = 0; first < block.count; first += kLanes) {
    ahead.fetch_share();
    const float* keys[kLanes];
    Vec products[kLanes];
    FERRULE_UNROLL for (int i = 0; i < kLanes; ++i) {
      keys[i] = block.keys.data + std::min(first + i, block.count - 1) * block.keys.stride;
      products[i] = splat(0);
    }
    for_each_vector(block.depth, [&](auto lanes, int64_t k) FERRULE_INLINE {
      const Vec query = lanes.load(block.query + k);
      FERRULE_UNROLL for (int i = 0; i < kLanes; ++i) {
        products[i] = hn::MulAdd(query, lanes.load(keys[i] + k), products[i]);
      }
    });
    const Vec sums = sum_each<kLanes>(0, [&](int64_t i) FERRULE_INLINE { return products[i]; });
    Whole().store(sums * splat(block.op.scale), scores + first);
  }
}

HWY_INLINE void mask_scores(const KeyBlock& block, float* scores) {
  const auto add = [&]() FERRULE_INLINE {
    if (block.addend == nullptr) return;
    for_each_vector(block.count, [&](auto lanes, int64_t i) FERRULE_INLINE {
      Whole().store(Whole().load(scores + i) + lanes.load(block.addend + i), scores + i);
    });
  };
  if (block.op.adds_mask_first) add();
  if (block.visible != nullptr && std::memchr(block.visible, 0, block.count) != nullptr) {
    for (int64_t i = 0; i < block.count; ++i) {
      if (block.visible[i] == 0) scores[i] = block.op.filler;
    }
  }
  if (!block.op.adds_mask_first) add();
}

HWY_INLINE Vec weight_of(Vec score, Vec peak) { return exp2((score - peak) * splat(kLog2E)); }

/// Makes the scores into weights. Returns what the earlier keys' weights are to be multiplied by.
HWY_INLINE Vec weigh_scores(RunningSoftmax& softmax, float* scores, int64_t count) {
  const auto score = [&](auto /*lanes*/, int64_t i)
                         FERRULE_INLINE { return Whole().load(scores + i); };
  const auto larger = [](Vec a, Vec b) FERRULE_INLINE { return hn::Max(a, b); };
  const Vec peak = hn::MaxOfLanes(kFloats, fold(count, splat(softmax.peak), score, larger));
  const Vec fading = weight_of(splat(softmax.peak), peak);
  const Vec sums = fill(scores, count, [&](auto lanes, int64_t i) FERRULE_INLINE {
    return weight_of(score(lanes, i), peak);
  });
  softmax.peak = hn::GetLane(peak);
  softmax.total = softmax.total * hn::GetLane(fading) + hn::GetLane(hn::SumOfLanes(kFloats, sums));
  return fading;
}

template <int kVectors>
HWY_INLINE void add_values(const KeyBlock& block, const float* weights, Vec fading, auto lanes,
                           int64_t column, RowFetcher& ahead) {
  // Alternate keys have sums of their own, to hide the latency of a multiply-add.
  Vec even[kVectors], odd[kVectors];
  FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) even[j] = odd[j] = splat(0);
  const auto add = [&](Vec(&sums)[kVectors], int64_t key) FERRULE_INLINE {
    const float* value = block.values.data + key * block.values.stride + column;
    FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) {
      sums[j] = hn::MulAdd(splat(weights[key]), lanes.load(value + j * kLanes), sums[j]);
    }
  };
  for (int64_t key = 0; key < block.count; key += 2) {
    ahead.fetch_share();
    add(even, key);
    if (key + 1 < block.count) add(odd, key + 1);
  }
  float* sums = block.softmax.sums() + column;
  FERRULE_UNROLL for (int j = 0; j < kVectors; ++j, sums += kLanes) {
    Whole().store(hn::MulAdd(Whole().load(sums), fading, even[j] + odd[j]), sums);
  }
}

class SimdDecoderKernels final : public DecoderKernels {
 public:
  void rotate(const Rotation& rotation) const override;
  void attend(const KeyBlock& block) const override;
  float join(std::span<RunningSoftmax* const> parts, int64_t width, float* result) const override;
};

void SimdDecoderKernels::rotate(const Rotation& rotation) const {
  const auto& [pairing, xs, all_cosines, all_sines, outputs, extent] = rotation;
  const Vec first_sign = splat(pairing.first_sign), second_sign = splat(pairing.second_sign);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* x = xs.data + row * xs.stride;
    const float* cosines = all_cosines.data + row * all_cosines.stride;
    const float* sines = all_sines.data + row * all_sines.stride;
    float* output = outputs.at(row, 0).data;
    const auto turn = [&](auto lanes, int64_t i, Vec own, Vec partner) FERRULE_INLINE {
      lanes.store(hn::MulAdd(own, lanes.load(cosines + i), partner * lanes.load(sines + i)),
                  output + i);
    };
    if (pairing.are_neighbours) {
      for_each_vector(extent.columns, [&](auto lanes, int64_t i) FERRULE_INLINE {
        const Vec own = lanes.load(x + i);
        turn(lanes, i, own, hn::Reverse2(kFloats, own) * hn::OddEven(second_sign, first_sign));
      });
      continue;
    }
    const int64_t half = extent.columns / 2;
    for_each_vector(half, [&](auto lanes, int64_t i) FERRULE_INLINE {
      const Vec first = lanes.load(x + i), second = lanes.load(x + half + i);
      turn(lanes, i, first, second * first_sign);
      turn(lanes, half + i, second, first * second_sign);
    });
  }
}

void SimdDecoderKernels::attend(const KeyBlock& block) const {
  alignas(Vec) std::array<float, kDecodedKeys> scores;
  score_keys(block, scores.data());
  mask_scores(block, scores.data());
  const Vec fading = weigh_scores(block.softmax, scores.data(), block.count);

  constexpr int vectors = 4;
  const int64_t passes = ceil_div(block.width, vectors * kLanes);
  RowFetcher ahead(block.upcoming_values, {block.upcoming_count, block.width},
                   passes * ceil_div(block.count, 2));
  int64_t column = 0;
  for (; column + vectors * kLanes <= block.width; column += vectors * kLanes) {
    add_values<vectors>(block, scores.data(), fading, Whole(), column, ahead);
  }
  for_each_vector(block.width - column, [&](auto lanes, int64_t rest) FERRULE_INLINE {
    add_values<1>(block, scores.data(), fading, lanes, column + rest, ahead);
  });
}

float SimdDecoderKernels::join(std::span<RunningSoftmax* const> parts, int64_t width,
                               float* result) const {
  float peak = parts.front()->peak, total = 0;
  for (const RunningSoftmax* part : parts) peak = std::max(peak, part->peak);
  const auto share_of = [&](const RunningSoftmax* part)
                            FERRULE_INLINE { return weight_of(splat(part->peak), splat(peak)); };
  for (const RunningSoftmax* part : parts) total += part->total * hn::GetLane(share_of(part));
  for (RunningSoftmax* part : parts) {
    const Vec share = share_of(part) / splat(total);
    for_each_vector(width, [&](auto lanes, int64_t i) FERRULE_INLINE {
      const Vec earlier = part == parts.front() ? splat(0) : lanes.load(result + i);
      lanes.store(hn::MulAdd(Whole().load(part->sums() + i), share, earlier), result + i);
    });
  }
  return total;
}

constexpr SimdDecoderKernels kDecoderKernels;

}  // namespace

const DecoderKernels& SimdKernels::decoder() const { return kDecoderKernels; }

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
