#pragma once

#include <utility>

#include "devices/cpu/kernels/scaled.hpp"
#include "ops/attention.hpp"

// Attention with an online softmax, transposed: each query has a lane of a vector to itself. So the
// softmax never reduces across lanes, and its weights come out as the panel that the second product
// reads. The keys pass by in blocks, and nothing grows with their number.
namespace ferrule::cpu {

/// With heads of 64, the scores of a panel of queries take 24 KB, half of the first level of cache.
inline constexpr int64_t kKeyBlock = 128;
/// Preparing a block of keys and values is then a few percent of the work on it.
inline constexpr int64_t kMostQueries = 384;
inline constexpr int64_t kMostPanelQueries = 3 * kLineFloats;

/// A mask, with a row for each key and a column for each query.
template <class T>
struct KeyRows {
  const T* data = nullptr;  // null if there is no such mask
  int64_t stride = 0;
  /// All the queries have the first column.
  bool repeats = false;

  const T* at(int64_t key, int64_t query) const {
    return data + key * stride + (repeats ? 0 : query);
  }
};

struct AttentionSize {
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t width;
};

/// The kernel's memory, as offsets in floats.
struct AttentionScratch {
  /// What a query or key takes, with its terms; and what a result takes.
  int64_t depth_room, width_room;
  int64_t keys, values, scores, kept, queries, results, peaks, totals, end = 0;

  explicit AttentionScratch(const AttentionSize& size)
      : depth_room(kTermWords + round_up(size.depth, kLineFloats)),
        width_room(round_up(size.width, kLineFloats)) {
    const auto take = [&](int64_t floats) { return std::exchange(end, end + floats); };
    const int64_t columns = round_up(size.queries, kLineFloats);
    keys = take(depth_room * kKeyBlock);
    values = take((kTermWords + kKeyBlock) * width_room);
    scores = take((kTermWords + kKeyBlock) * kMostPanelQueries);
    kept = take(kMostPanelQueries);
    queries = take(depth_room * columns);
    results = take(width_room * columns);
    peaks = take(columns);
    totals = take(columns);
  }
};

/// Up to `kMostQueries` of one head. It leaves the softmax's denominators in the scratch, as
/// `totals`. Where one is not positive, the query's result is NaN.
struct AttentionTask {
  ops::Attention op;
  AttentionSize size;
  /// These have a row for each query or key.
  Source queries, keys, values;
  Target output;
  KeyRows<float> addend;
  KeyRows<uint8_t> visible;
  float* scratch;
};

}  // namespace ferrule::cpu
