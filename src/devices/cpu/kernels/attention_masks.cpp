#include "devices/cpu/kernels/attention_masks.hpp"

#include "devices/cpu/kernels/multiply_add.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// The exponential of less is zero in f32.
constexpr float kVanishingLogit = -104;

HWY_INLINE size_t count_of(Whole /*lanes*/) { return kLanes; }
HWY_INLINE size_t count_of(Part lanes) { return lanes.count; }

/// What the masks make of the scores of a vector of queries. It never falls as a score rises.
template <class Lanes>
struct Logits {
  Lanes lanes;
  KeyRows<float> addend;
  KeyRows<uint8_t> visible;
  ops::Attention op;

  HWY_INLINE Vec operator()(Vec score, int64_t key) const {
    if (visible.data == nullptr) return score + term(key);
    if (addend.data == nullptr) return shown(score, key);
    return op.adds_mask_first ? shown(score + term(key), key) : shown(score, key) + term(key);
  }
  HWY_INLINE Vec term(int64_t key) const {
    const float* row = addend.data + key * addend.stride;
    return addend.repeats ? splat(*row) : lanes.load(row);
  }
  HWY_INLINE Vec shown(Vec score, int64_t key) const {
    const uint8_t* row = visible.data + key * visible.stride;
    if (visible.repeats) return *row != 0 ? score : splat(op.filler);
    std::array<uint8_t, kLanes> flags{};
    std::memcpy(flags.data(), row, count_of(lanes));
    const auto wide = hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<uint8_t, Floats>(), flags.data()));
    const auto is_hidden = hn::RebindMask(kFloats, wide == hn::Zero(kInts));
    return hn::IfThenElse(is_hidden, splat(op.filler), score);
  }
};

/// NaN if there is one: without their signs, floats are in the order of their bits.
HWY_NOINLINE float largest_magnitude(Source matrix, Extent extent) {
  auto largest = hn::Zero(kInts);
  for (int64_t row = 0; row < extent.rows; ++row) {
    auto own = hn::Zero(kInts);
    for_each_vector(extent.columns, [&](auto lanes, int64_t k) FERRULE_INLINE {
      own = hn::Max(own, as_ints(hn::Abs(lanes.load(matrix.data + row * matrix.stride + k))));
    });
    largest = hn::Max(largest, own);
  }
  return hn::GetLane(as_words(hn::MaxOfLanes(kInts, largest)));
}

}  // namespace

HWY_INLINE auto BlockMasks::logits(auto lanes, int64_t query) const {
  const auto from_here = [&](auto mask) {
    if (mask.data != nullptr) mask.data = mask.at(keys_.begin, query);
    return mask;
  };
  return Logits<decltype(lanes)>{lanes, from_here(task_.addend), from_here(task_.visible),
                                 task_.op};
}

int64_t BlockMasks::first_shown_block() const {
  for (int64_t key = 0; key < task_.size.keys; ++key) {
    if (task_.visible.data != nullptr && *task_.visible.at(key, 0) == 0) continue;
    if (task_.addend.data != nullptr && *task_.addend.at(key, 0) < kVanishingLogit) continue;
    return key / kKeyBlock;
  }
  return 0;
}

void BlockMasks::examine_block() {
  const AttentionSize& size = task_.size;
  if (!largest_query_)
    largest_query_ = largest_magnitude(task_.queries, {size.queries, size.depth});
  const auto largest = [&](Source matrix, int64_t columns) {
    return largest_magnitude(matrix.at(keys_.begin, 0), {keys_.size(), columns});
  };
  // Doubled, which leaves room for any rounding.
  block_.score_bound = 2 * static_cast<float>(size.depth) * std::abs(task_.op.scale) *
                       *largest_query_ * largest(task_.keys, size.depth);
  // A weight of zero does not cancel an infinity. But what the Attention operator hides may be the
  // part of a cache that was never written.
  block_.values_cancel = (task_.op.zeroes_masked_queries && task_.visible.data != nullptr) ||
                         std::isfinite(largest(task_.values, size.width));
}

// For one vector of queries. It looks no further back than the first `least` keys.
HWY_INLINE int64_t BlockMasks::reach(auto lanes, int64_t query, const float* peaks, int64_t least) {
  const auto logit = logits(lanes, query);
  const auto vanishes = [&](int64_t key, float score, Vec least_peak) FERRULE_INLINE {
    const Vec highest = lanes.pad(logit(splat(score), key), splat(-ops::kInfinity));
    return hn::AllTrue(kFloats, hn::Or(highest == splat(-ops::kInfinity),
                                       highest - least_peak < splat(kVanishingLogit)));
  };
  int64_t count = keys_.size();
  if (least == count || !vanishes(count - 1, 0, splat(0))) return count;
  if (!block_.score_bound) examine_block();
  if (!block_.values_cancel) return count;
  const float bound = block_.score_bound.value_or(NAN);
  const auto lowest = [&](int64_t key) FERRULE_INLINE { return logit(splat(-bound), key); };
  const Vec least_peak = hn::Max(peak_over(count, lowest), Whole().load(peaks));
  while (count > least && vanishes(count - 1, bound, least_peak)) --count;
  return count;
}

int64_t BlockMasks::keys_that_count(Interval queries, const float* peaks) {
  const auto varies = [](auto mask) { return mask.data != nullptr && !mask.repeats; };
  if (task_.addend.data == nullptr && task_.visible.data == nullptr) return keys_.size();
  if (varies(task_.addend) || varies(task_.visible)) {
    int64_t count = 0;
    for_each_vector(queries.size(), [&](auto lanes, int64_t i) FERRULE_INLINE {
      count = reach(lanes, queries.begin + i, peaks + queries.begin + i, count);
    });
    return count;
  }
  if (!block_.shared_reach) {
    Vec least = Whole().load(peaks);
    for (int64_t i = kLanes; i < task_.size.queries; i += kLanes) {
      least = hn::Min(least, Whole().load(peaks + i));
    }
    std::array<float, kLanes> least_peaks;
    Whole().store(least, least_peaks.data());
    block_.shared_reach = reach(Whole(), 0, least_peaks.data(), 0);
  }
  return *block_.shared_reach;
}

bool BlockMasks::change(Interval queries, int64_t count) const {
  if (const KeyRows<uint8_t> visible = task_.visible; visible.data != nullptr) {
    for (int64_t key = keys_.begin + count; key-- > keys_.begin;) {
      const uint8_t* row = visible.at(key, queries.begin);
      if (visible.repeats ? *row == 0 : std::memchr(row, 0, queries.size()) != nullptr) return true;
    }
  }
  const KeyRows<float> addend = task_.addend;
  if (addend.data == nullptr) return false;
  if (*addend.at(keys_.begin + count - 1, queries.begin) != 0) return true;
  const Extent extent = !addend.repeats      ? Extent{count, queries.size()}
                        : addend.stride == 1 ? Extent{1, count}
                                             : Extent{count, 1};
  return largest_magnitude({addend.at(keys_.begin, queries.begin), addend.stride}, extent) != 0;
}

void BlockMasks::apply(Interval queries, int64_t count, Target scores, float* peaks) const {
  for_each_vector(queries.size(), [&](auto lanes, int64_t i) FERRULE_INLINE {
    const auto update = [logit = logits(lanes, queries.begin + i),
                         column = scores.at(0, i)](int64_t key) FERRULE_INLINE {
      const Vec value = logit(Whole().load(column.at(key, 0).data), key);
      Whole().store(value, column.at(key, 0).data);
      return value;
    };
    Whole().store(peak_over(count, update), peaks + i);
  });
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
