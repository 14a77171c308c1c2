#pragma once

#include <optional>

#include "devices/cpu/kernels/attention.hpp"
#include "devices/cpu/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {

inline constexpr float kLowest = std::numeric_limits<float>::lowest();

/// The largest of `term(key)` and the lowest float, lane by lane, in four chains.
HWY_INLINE Vec peak_over(int64_t keys, auto term) {
  Vec peaks[4] = {splat(kLowest), splat(kLowest), splat(kLowest), splat(kLowest)};
  int64_t key = 0;
  for (; key + 4 <= keys; key += 4) {
    FERRULE_UNROLL for (int i = 0; i < 4; ++i) peaks[i] = hn::Max(term(key + i), peaks[i]);
  }
  for (; key < keys; ++key) peaks[0] = hn::Max(term(key), peaks[0]);
  return hn::Max(hn::Max(peaks[0], peaks[1]), hn::Max(peaks[2], peaks[3]));
}

/// What the masks of a task say about a block of its keys. Keys are counted from the block's first.
class BlockMasks {
 public:
  explicit BlockMasks(const AttentionTask& task) : task_(task) {}

  /// The first block that the first query sees. Hidden keys can be left out only after a larger
  /// logit, so under a sliding window it pays to start here and come round to the earlier blocks.
  int64_t first_shown_block() const;
  void move_to(Interval keys) { keys_ = keys, block_ = {}; }

  /// Leaves out the last keys if they get weights of exactly zero from these queries, whatever
  /// their scores: the padding, or the future. `peaks` has each query's largest logit so far.
  int64_t keys_that_count(Interval queries, const float* peaks);
  /// False if the masks leave the scores of the first `count` keys as they are.
  bool change(Interval queries, int64_t count) const;
  /// Turns scores into logits, and stores their peaks.
  void apply(Interval queries, int64_t count, Target scores, float* peaks) const;

 private:
  /// Each is found when a mask first makes it worth knowing.
  struct Findings {
    std::optional<float> score_bound;
    bool values_cancel = false;
    /// Where the masks are the same for all queries.
    std::optional<int64_t> shared_reach;
  };

  auto logits(auto lanes, int64_t query) const;
  int64_t reach(auto lanes, int64_t query, const float* peaks, int64_t least);
  void examine_block();

  const AttentionTask& task_;
  Interval keys_;
  Findings block_;
  std::optional<float> largest_query_;
};

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
