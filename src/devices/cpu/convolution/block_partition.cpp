#include "devices/cpu/convolution/block_partition.hpp"

#include <algorithm>
#include <numeric>

namespace ferrule::cpu {
namespace {

int64_t cycles_for_block(const Sliding& wide, const BlockCosts& costs, int64_t bands,
                         int64_t slices, int64_t threads) {
  const Sliding::Axis& vertical = wide.vertical;
  const int64_t shared = std::max<int64_t>(vertical.window.extent() - vertical.window.stride, 0);
  const int64_t rows = ceil_div(vertical.output_length, bands);
  const int64_t input_rows =
      std::min(rows * vertical.window.stride + shared * (bands - 1) / bands, vertical.input_length);
  // Arithmetic hides about half of the wait for weights.
  const int64_t band = input_rows * costs.dense_row + rows * costs.window_row +
                       Hardware::cycles_to_stream(costs.weights) / 2;
  const int64_t rounds = ceil_div(wide.images * bands * slices, threads);
  if (slices == 1) return rounds * (band + rows * costs.pointwise_row);
  // Slices go through memory, and the next step finds most of them in other cores' caches.
  const int64_t rest = wide.rows() * costs.pointwise_row +
                       Hardware::cycles_to_stream(2 * wide.pixels() * wide.channels);
  return rounds * band * ceil_div(costs.panels, slices) / costs.panels + rest / threads +
         kSharingCycles;
}

}  // namespace

BlockPartition choose_partition(const Planning& planning, const Sliding& wide,
                                const BlockCosts& costs) {
  const int64_t threads = std::min<int64_t>(
      planning.steps.threads(), planning.tasks_for(cycles_for_block(wide, costs, 1, 1, 1)));
  const auto cycles = [&](BlockPartition partition) {
    return cycles_for_block(wide, costs, partition.bands, partition.slices, threads);
  };
  const int64_t rows = wide.vertical.output_length;
  BlockPartition best;
  for (int64_t slices = 1; slices <= std::min(threads, costs.panels); ++slices) {
    // At most one task for each thread, or else the same number for all.
    const int64_t others = wide.images * slices;
    for (const int64_t bands :
         {std::max<int64_t>(threads / others, 1), threads / std::gcd(threads, others)}) {
      const BlockPartition partition{std::min(bands, rows), slices};
      if (cycles(partition) < cycles(best)) best = partition;
    }
  }
  // Cuts that cost next to nothing let the threads even out.
  const int64_t affordable = cycles(best) + cycles(best) / 50;
  while (threads > 1 && wide.images * best.bands * best.slices < 4 * threads &&
         2 * best.bands <= rows && cycles({2 * best.bands, best.slices}) <= affordable) {
    best.bands *= 2;
  }
  return best;
}

}  // namespace ferrule::cpu
