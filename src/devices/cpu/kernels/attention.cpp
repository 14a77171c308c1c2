#include "devices/cpu/kernels/attention.hpp"

#include "devices/cpu/kernels/strips.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();
// The exponential of less is zero in f32.
constexpr float kVanishingLogit = -104;
// 2^15.5: by Cauchy and Schwarz, the product of two columns of this norm fits an i32.
constexpr float kScoredNorm = 46340;
// In int16, a score is off by about 0.4 * kScoredNorm times its query's and key's scales. Past an
// error of 1%, which takes norms whose product is a thousand, f32 has to do the work.
constexpr float kMostScoreScale = 0.01F / (0.4F * kScoredNorm);

HWY_INLINE Vec exp_of_difference(Vec x, Vec peak) { return exp2((x - peak) * splat(kLog2E)); }

HWY_INLINE size_t count_of(Whole /*lanes*/) { return kLanes; }
HWY_INLINE size_t count_of(Part lanes) { return lanes.count; }

/// What the masks make of the scores of a vector of queries. It never falls as a score rises.
template <class Lanes>
struct Masked {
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
    return addend.repeats ? splat(*addend.at(key, 0)) : lanes.load(addend.at(key, 0));
  }
  HWY_INLINE Vec shown(Vec score, int64_t key) const {
    if (visible.repeats) return *visible.at(key, 0) != 0 ? score : splat(op.filler);
    std::array<uint8_t, kLanes> flags{};
    std::memcpy(flags.data(), visible.at(key, 0), count_of(lanes));
    const auto wide = hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<uint8_t, Floats>(), flags.data()));
    return hn::IfThenElse(hn::RebindMask(kFloats, wide == hn::Zero(kInts)), splat(op.filler),
                          score);
  }
};

/// The largest of `term(key)` and the lowest float, lane by lane, in two chains.
HWY_INLINE Vec peak_over(int64_t keys, auto term) {
  Vec even = splat(kLowest), odd = keys % 2 != 0 ? hn::Max(term(keys - 1), even) : even;
  for (int64_t key = 0; key + 1 < keys; key += 2) {
    even = hn::Max(term(key), even);
    odd = hn::Max(term(key + 1), odd);
  }
  return hn::Max(even, odd);
}

/// NaN if there is one: without their signs, floats are in the order of their bits.
HWY_NOINLINE float largest_magnitude(Source matrix, Extent extent) {
  auto largest = hn::Zero(kInts);
  for (int64_t row = 0; row < extent.rows; ++row) {
    for_each_vector(extent.columns, [&](auto lanes, int64_t k) FERRULE_INLINE {
      largest = hn::Max(largest, as_ints(hn::Abs(lanes.load(matrix.at(row, k).data))));
    });
  }
  return hn::GetLane(as_words(hn::MaxOfLanes(kInts, largest)));
}

class OnlineSoftmax {
 public:
  OnlineSoftmax(Arithmetic arithmetic, const AttentionTask& task)
      : arithmetic_(arithmetic),
        task_(task),
        size_(task.size),
        layout_(size_),
        panels_(ceil_div(size_.queries, strip_panel_vectors(arithmetic) * kLanes)),
        has_masks_(task.addend.data != nullptr || task.visible.data != nullptr) {}

  bool run() {
    load_queries();
    for (int64_t first = 0; first < size_.keys; first += kKeyBlock) {
      block_ = {first, std::min(first + kKeyBlock, size_.keys)};
      bound_.reset();
      std::array<int64_t, kMostQueries / kLanes> reaches{};
      for (int64_t i = 0; i < panels_; ++i) reaches[i] = keys_that_count(panel(i));
      const int64_t longest = std::ranges::max(reaches);
      if (longest > 0 && !load_block(longest)) return false;
      for (int64_t i = 0; i < panels_; ++i) {
        if (reaches[i] > 0) attend_to_block(panel(i), reaches[i]);
      }
    }
    store_results();
    return true;
  }

 private:
  /// A few vectors of queries, and their columns in the scratch.
  struct Panel {
    Interval own;
    Target queries, scores, results;
  };

  float* scratch(int64_t offset) const { return task_.scratch + offset; }
  int64_t words(int64_t elements) const { return words_for(arithmetic_, elements); }

  Panel panel(int64_t index) const {
    const Interval own = even_part(size_.queries, panels_, index, kLanes);
    const int64_t stride = round_up(own.size(), kLanes), terms = kTermWords * stride;
    return {own,
            {scratch(layout_.queries + own.begin * layout_.depth_room + terms), stride},
            {scratch(layout_.scores + terms), stride},
            {scratch(layout_.results + own.begin * layout_.width_room), stride}};
  }
  Target key_strip(int64_t key) const {
    return {scratch(layout_.keys + key * layout_.depth_room + kTermWords * kLanes), kLanes};
  }
  Target value_strip(int64_t column) const {
    return {scratch(layout_.values + column * kValueRoom + kTermWords * kLanes), kLanes};
  }
  static constexpr int64_t kValueRoom = kTermWords + kKeyBlock;

  /// From the first key of the block on.
  HWY_INLINE auto masked(auto lanes, int64_t query) const {
    const auto from_here = [&](auto mask) {
      if (mask.data != nullptr) mask.data = mask.at(block_.begin, query);
      return mask;
    };
    return Masked<decltype(lanes)>{lanes, from_here(task_.addend), from_here(task_.visible),
                                   task_.op};
  }

  // Gives a vector of columns the form that the arithmetic reads, and returns their largest scale.
  float to_words(Target columns, int64_t depth, float most_norm) const {
    if (!is_int16(arithmetic_)) return 0;
    round_columns(columns, depth, most_norm);
    if (is_paired(arithmetic_)) set_cross_terms(columns, words(depth));
    return hn::GetLane(hn::MaxOfLanes(kFloats, Whole().load(columns.at(kScaleTerm, 0).data)));
  }

  void load_queries() {
    for (int64_t i = 0; i < panels_; ++i) {
      const Panel p = panel(i);
      for (int64_t query = p.own.begin; query < p.own.end; query += kLanes) {
        const Target columns = p.queries.at(0, query - p.own.begin);
        rows_to_columns(task_.queries.at(query, 0), {p.own.end - query, size_.depth},
                        task_.op.scale, columns);
        query_scale_ = std::max(query_scale_, to_words(columns, size_.depth, kScoredNorm));
      }
    }
    const int64_t columns = round_up(size_.queries, kLanes);
    std::fill_n(scratch(layout_.results), columns * layout_.width_room, 0.0F);
    std::fill_n(scratch(layout_.totals), columns, 0.0F);
    std::fill_n(scratch(layout_.peaks), columns, kLowest);
  }

  /// False if the arithmetic would lose too much.
  bool load_block(int64_t count) {
    for (int64_t key = 0; key < count; key += kLanes) {
      rows_to_columns(task_.keys.at(block_.begin + key, 0), {count - key, size_.depth}, 1,
                      key_strip(key));
      const float scale = to_words(key_strip(key), size_.depth, kScoredNorm);
      if (!(scale * query_scale_ <= kMostScoreScale)) return false;
    }
    const Source values = task_.values.at(block_.begin, 0);
    const Target strips{value_strip(0).data, kLanes};
    for (int64_t key = 0, width = size_.width; key < round_up(count, 2); ++key) {
      for_each_vector(width, [&](auto lanes, int64_t k) FERRULE_INLINE {
        Whole().store(key < count ? lanes.load(values.data + key * values.stride + k) : splat(0),
                      strips.at(key, k * kValueRoom).data);
      });
    }
    // The weights are not scaled to a norm, which would take a pass: all of them may be the
    // largest.
    const float value_norm = 0x1p31F / (kMostElement * std::sqrt(static_cast<float>(count)));
    for (int64_t column = 0; column < size_.width; column += kLanes) {
      if (std::isinf(to_words(value_strip(column), count, value_norm))) return false;
    }
    crossed_words_ = words(count);
    return true;
  }

  /// No score of the block is larger in magnitude. None if a weight of zero would not cancel every
  /// value, as it does not an infinity.
  HWY_NOINLINE std::optional<float> score_bound() {
    if (!largest_query_) {
      largest_query_ = largest_magnitude(task_.queries, {size_.queries, size_.depth});
    }
    if (!bound_) {
      const auto largest = [&](Source matrix, int64_t columns) {
        return largest_magnitude(matrix.at(block_.begin, 0), {block_.size(), columns});
      };
      // Doubled, which leaves room for any rounding.
      const float bound = 2 * static_cast<float>(size_.depth) * std::abs(task_.op.scale) *
                          *largest_query_ * largest(task_.keys, size_.depth);
      // What the Attention operator hides may be the part of a cache that was never written.
      const bool cancels = (task_.op.zeroes_masked_queries && task_.visible.data != nullptr) ||
                           std::isfinite(largest(task_.values, size_.width));
      bound_.emplace(cancels ? std::optional(bound) : std::nullopt);
    }
    return *bound_;
  }

  /// Leaves out the last keys of the block if the masks give them weights of exactly zero, whatever
  /// their scores: the padding, or the future.
  int64_t keys_that_count(const Panel& p) {
    const int64_t count = block_.size();
    int64_t reach = has_masks_ ? 0 : count;
    for_each_vector(p.own.size(), [&](auto lanes, int64_t column) FERRULE_INLINE {
      if (reach == count) return;
      const auto logit = masked(lanes, p.own.begin + column);
      const auto vanishes = [&](int64_t key, float score, Vec least_peak) FERRULE_INLINE {
        const Vec highest = lanes.pad(logit(splat(score), key), splat(-ops::kInfinity));
        return hn::AllTrue(kFloats, hn::Or(highest == splat(-ops::kInfinity),
                                           highest - least_peak < splat(kVanishingLogit)));
      };
      const auto bound = vanishes(count - 1, 0, splat(0)) ? score_bound() : std::nullopt;
      int64_t own_reach = count;
      if (bound) {
        const Vec least_peak =
            hn::Max(peak_over(count, [&](int64_t key)
                                         FERRULE_INLINE { return logit(splat(-*bound), key); }),
                    Whole().load(scratch(layout_.peaks + p.own.begin + column)));
        while (own_reach > reach && vanishes(own_reach - 1, *bound, least_peak)) --own_reach;
      }
      reach = own_reach;
    });
    return reach;
  }

  void attend_to_block(const Panel& p, int64_t count) {
    const int64_t vectors = p.scores.stride / kLanes;
    multiply_strips(arithmetic_, {{key_strip(0).data, layout_.depth_room * kLanes},
                                  count,
                                  words(size_.depth),
                                  p.queries.data,
                                  vectors,
                                  p.scores.data});
    for_each_vector(p.own.size(), [&](auto lanes, int64_t column) FERRULE_INLINE {
      weigh(p, column, count, apply_masks(lanes, p, column, count));
    });
    if (is_paired(arithmetic_) && std::exchange(crossed_words_, words(count)) != words(count)) {
      for (int64_t k = 0; k < size_.width; k += kLanes)
        set_cross_terms(value_strip(k), words(count));
    }
    multiply_strips(arithmetic_, {{value_strip(0).data, kValueRoom * kLanes},
                                  size_.width,
                                  words(count),
                                  p.scores.data,
                                  vectors,
                                  p.results.data,
                                  scratch(layout_.kept)});
  }

  /// Returns the peaks of a vector of queries.
  HWY_INLINE Vec apply_masks(auto lanes, const Panel& p, int64_t column, int64_t count) const {
    const Target scores = p.scores.at(0, column);
    const auto score = [=](int64_t key)
                           FERRULE_INLINE { return Whole().load(scores.at(key, 0).data); };
    if (!has_masks_) return peak_over(count, score);
    return peak_over(count,
                     [=, logit = masked(lanes, p.own.begin + column)](int64_t key) FERRULE_INLINE {
                       const Vec value = logit(score(key), key);
                       Whole().store(value, scores.at(key, 0).data);
                       return value;
                     });
  }

  /// Turns logits into weights, of which the block's largest is 1. Their scale, and the share that
  /// earlier blocks keep, bring both under the peak of all so far.
  HWY_NOINLINE void weigh(const Panel& p, int64_t column, int64_t count, Vec own_peak) const {
    const Target scores = p.scores.at(0, column);
    for (int64_t key = count; key % 4 != 0; ++key) {
      Whole().store(splat(-ops::kInfinity), scores.at(key, 0).data);
    }
    Vec total = splat(0);
    // Four at a time, so that their chains of operations can be interleaved.
    const auto for_each_four = [&](auto store) FERRULE_INLINE {
      for (int64_t key = 0; key < count; key += 4) {
        Vec weights[4];
        FERRULE_UNROLL for (int i = 0; i < 4; ++i) {
          weights[i] = exp_of_difference(Whole().load(scores.at(key + i, 0).data), own_peak);
        }
        total += (weights[0] + weights[1]) + (weights[2] + weights[3]);
        FERRULE_UNROLL for (int i = 0; i < 4; i += 2) store(key + i, weights[i], weights[i + 1]);
      }
    };
    if (is_int16(arithmetic_)) {
      for_each_four([&](int64_t key, Vec first, Vec second) FERRULE_INLINE {
        Whole().store(rounded_words(first, second, splat(kMostElement)),
                      scores.at(key / 2, 0).data);
      });
      if (is_paired(arithmetic_)) set_cross_terms(scores, words(count));
    } else {
      for_each_four([&](int64_t key, Vec first, Vec second) FERRULE_INLINE {
        Whole().store(first, scores.at(key, 0).data);
        Whole().store(second, scores.at(key + 1, 0).data);
      });
    }

    float* peaks = scratch(layout_.peaks + p.own.begin + column);
    float* totals = scratch(layout_.totals + p.own.begin + column);
    const Vec peak = hn::Max(own_peak, Whole().load(peaks));
    const Vec scale = exp_of_difference(own_peak, peak);
    const Vec kept = exp_of_difference(Whole().load(peaks), peak);
    Whole().store(peak, peaks);
    Whole().store(hn::MulAdd(total, scale, Whole().load(totals) * kept), totals);
    Whole().store(kept, scratch(layout_.kept + column));
    Whole().store(scale * splat(is_int16(arithmetic_) ? 1 / kMostElement : 1),
                  scores.at(kScaleTerm, 0).data);
  }

  void store_results() const {
    for (int64_t i = 0; i < panels_; ++i) {
      const Panel p = panel(i);
      for (int64_t query = p.own.begin; query < p.own.end; query += kLanes) {
        std::array<float, kLanes> shares;
        Whole().store(splat(1) / Whole().load(scratch(layout_.totals + query)), shares.data());
        columns_to_rows(p.results.at(0, query - p.own.begin), {p.own.end - query, size_.width},
                        shares.data(), task_.output.at(query, 0));
      }
    }
  }

  Arithmetic arithmetic_;
  const AttentionTask& task_;
  AttentionSize size_;
  AttentionScratch layout_;
  int64_t panels_;
  bool has_masks_;
  float query_scale_ = 0;
  Interval block_;
  /// For how many words the values' cross terms are.
  int64_t crossed_words_ = 0;
  // These are found when a mask first makes them worth knowing.
  std::optional<float> largest_query_;
  std::optional<std::optional<float>> bound_;
};

}  // namespace

bool SimdKernels::attend(Arithmetic arithmetic, const AttentionTask& task) const {
  return OnlineSoftmax(arithmetic, task).run();
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
