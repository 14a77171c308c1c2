#include "devices/cpu/kernels/attention_masks.hpp"
#include "devices/cpu/kernels/strips.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// The softmax feels only the absolute error of a score, which in the cheaper arithmetics follows
// the product of its query's and its key's norms. These limits on that product keep the error under
// 1e-5 in paired f32, and near 1e-2 in int16. In Whisper and MiniLM it is mostly from 10 to 40.
constexpr float kMostPairedNorms = 64;
constexpr float kMostInt16Norms = 1024;

constexpr int64_t kValueRoom = kTermWords + kKeyBlock;

HWY_INLINE Vec exp_of_difference(Vec x, Vec peak) { return exp2((x - peak) * splat(kLog2E)); }

/// The same within 1e-4, and never more than 1: for weights that are rounded to 14 bits.
HWY_INLINE Vec rough_exp_of_difference(Vec x, Vec peak) {
  const Vec difference = at_least(x - peak, splat(-32));
  const Vec rounded = hn::MulAdd(difference, splat(kLog2E), splat(kRounder));
  const Vec rest = hn::MulSub(difference, splat(kLog2E), rounded - splat(kRounder));
  return polynomial(rest, 0.999928074F, 0.693260985F, 0.242611122F, 0.0551716691F) *
         power_of_two(rounded);
}

class OnlineSoftmax {
 public:
  OnlineSoftmax(Arithmetic arithmetic, const AttentionTask& task)
      : arithmetic_(arithmetic),
        task_(task),
        size_(task.size),
        layout_(size_),
        panels_(ceil_div(size_.queries, strip_panel_vectors(arithmetic) * kLanes)),
        masks_(task) {}

  bool run() {
    load_queries();
    const int64_t blocks = ceil_div(size_.keys, kKeyBlock), start = masks_.first_shown_block();
    for (int64_t block = start; block < start + blocks; ++block) {
      const int64_t first = block % blocks * kKeyBlock;
      masks_.move_to({first, std::min(first + kKeyBlock, size_.keys)});
      std::array<int64_t, kMostQueries / kLanes> reaches;
      int64_t longest = 0;
      for (int64_t i = 0; i < panels_; ++i) {
        reaches[i] = masks_.keys_that_count(panel(i).own, scratch(layout_.peaks));
        longest = std::max(longest, reaches[i]);
      }
      if (longest == 0) continue;
      if (!load_keys({first, first + longest}) || !load_values({first, first + longest})) {
        return false;
      }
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

  /// Makes a vector of columns of the first of these rows, and returns their largest norm.
  float load_scored(Source rows, int64_t count, float factor, Target columns) const {
    rows_to_columns(rows, {count, size_.depth}, factor, columns);
    const float norm = scale_columns(arithmetic_, columns, size_.depth, Partner::scaled);
    set_cross_terms(arithmetic_, columns, words(size_.depth));
    return norm;
  }

  void load_queries() {
    for (int64_t i = 0; i < panels_; ++i) {
      const Panel p = panel(i);
      for (int64_t query = p.own.begin; query < p.own.end; query += kLanes) {
        const float norm = load_scored(task_.queries.at(query, 0), p.own.end - query,
                                       task_.op.scale, p.queries.at(0, query - p.own.begin));
        query_norm_ = std::max(query_norm_, norm);
      }
    }
    const int64_t columns = round_up(size_.queries, kLanes);
    std::fill_n(scratch(layout_.results), columns * layout_.width_room, 0.0F);
    std::fill_n(scratch(layout_.totals), columns, 0.0F);
    std::fill_n(scratch(layout_.peaks), columns, kLowest);
  }

  // These two are false if the arithmetic cannot serve.

  bool load_keys(Interval keys) {
    float norm = 0;
    for (int64_t key = keys.begin; key < keys.end; key += kLanes) {
      norm = std::max(
          norm, load_scored(task_.keys.at(key, 0), keys.end - key, 1, key_strip(key - keys.begin)));
    }
    const float norms = norm * query_norm_;
    scores_may_pair_ = norms <= kMostPairedNorms;
    return is_int16(arithmetic_) ? norms <= kMostInt16Norms : std::isfinite(norms);
  }

  bool load_values(Interval keys) {
    const Source values = task_.values.at(keys.begin, 0);
    const int64_t count = keys.size(), width = size_.width;
    float* const strips = value_strip(0).data;
    for (int64_t key = 0; key < round_up(count, 2); ++key) {
      for_each_vector(width, [&](auto lanes, int64_t k) FERRULE_INLINE {
        Whole().store(key < count ? lanes.load(values.data + key * values.stride + k) : splat(0),
                      strips + k * kValueRoom + key * kLanes);
      });
    }
    values_may_pair_ = arithmetic_ == Arithmetic::paired_f32;
    for (int64_t k = 0; k < width; k += kLanes) {
      if (std::isinf(scale_columns(arithmetic_, value_strip(k), count, Partner::weights)))
        return false;
      values_may_pair_ = values_may_pair_ && are_columns_even(value_strip(k), count);
    }
    crossed_words_ = 0;
    return true;
  }

  void attend_to_block(const Panel& p, int64_t count) {
    const int64_t vectors = p.scores.stride / kLanes;
    multiply_strips(arithmetic_, {.strips = {key_strip(0).data, layout_.depth_room * kLanes},
                                  .rows = count,
                                  .words = words(size_.depth),
                                  .panel = p.queries.data,
                                  .vectors = vectors,
                                  .output = p.scores.data,
                                  .may_pair = scores_may_pair_});

    std::array<float, kMostPanelQueries> peaks;
    const bool is_masked = masks_.change(p.own, count);
    if (is_masked) masks_.apply(p.own, count, p.scores, peaks.data());
    for (int64_t column = 0; column < p.scores.stride; column += kLanes) {
      const auto score = [scores = p.scores.at(0, column)](int64_t key)
                             FERRULE_INLINE { return Whole().load(scores.at(key, 0).data); };
      weigh(p, column, count, is_masked ? Whole().load(&peaks[column]) : peak_over(count, score));
    }

    if (std::exchange(crossed_words_, words(count)) != words(count)) {
      for (int64_t k = 0; k < size_.width; k += kLanes) {
        set_cross_terms(arithmetic_, value_strip(k), words(count));
      }
    }
    // In a pair, a masked value would leave its rounding error in the result.
    multiply_strips(arithmetic_, {.strips = {value_strip(0).data, kValueRoom * kLanes},
                                  .rows = size_.width,
                                  .words = words(count),
                                  .panel = p.scores.data,
                                  .vectors = vectors,
                                  .output = p.results.data,
                                  .may_pair = values_may_pair_ && !is_masked,
                                  .kept = scratch(layout_.kept)});
  }

  /// Turns logits into weights, of which the block's largest is 1. Their scale, and the share that
  /// earlier blocks keep, bring both under the peak of all so far.
  HWY_NOINLINE void weigh(const Panel& p, int64_t column, int64_t count, Vec own_peak) const {
    // Enough at a time for their chains of operations to be interleaved.
    constexpr int group = 4;
    const Target scores = p.scores.at(0, column);
    for (int64_t key = count; key % group != 0; ++key) {
      Whole().store(splat(-ops::kInfinity), scores.at(key, 0).data);
    }
    Vec total = splat(0);
    const auto for_each_pair = [&](auto exponential, auto store) FERRULE_INLINE {
      for (int64_t key = 0; key < count; key += group) {
        Vec weights[group];
        FERRULE_UNROLL for (int i = 0; i < group; ++i) {
          weights[i] = exponential(Whole().load(scores.at(key + i, 0).data));
        }
        total += (weights[0] + weights[1]) + (weights[2] + weights[3]);
        FERRULE_UNROLL for (int i = 0; i < group; i += 2)
            store(key + i, weights[i], weights[i + 1]);
      }
    };
    if (is_int16(arithmetic_)) {
      for_each_pair([&](Vec x) FERRULE_INLINE { return rough_exp_of_difference(x, own_peak); },
                    [&](int64_t key, Vec first, Vec second) FERRULE_INLINE {
                      Whole().store(rounded_words(first, second, splat(kMostElement)),
                                    scores.at(key / 2, 0).data);
                    });
    } else {
      for_each_pair([&](Vec x) FERRULE_INLINE { return exp_of_difference(x, own_peak); },
                    [&](int64_t key, Vec first, Vec second) FERRULE_INLINE {
                      Whole().store(first, scores.at(key, 0).data);
                      Whole().store(second, scores.at(key + 1, 0).data);
                    });
    }
    set_cross_terms(arithmetic_, scores, words(count));
    // The rough exponential gives even -infinity a little weight, which rounds to nothing.
    total = hn::IfThenZeroElse(total < splat(0.5F), total);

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
  BlockMasks masks_;
  float query_norm_ = 0;
  bool scores_may_pair_ = false;
  bool values_may_pair_ = false;
  /// For how many words the values have cross terms.
  int64_t crossed_words_ = 0;
};

}  // namespace

bool SimdKernels::attend(Arithmetic arithmetic, const AttentionTask& task) const {
  return OnlineSoftmax(arithmetic, task).run();
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
