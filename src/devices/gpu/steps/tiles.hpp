#pragma once

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "devices/gpu/kernel_builder.hpp"

// What the kernels share that bring matrices into local memory, a tile at a time.
namespace ferrule::gpu {

/// The most threads in a group: a square of 16 by 16. With a block of sums in each one's registers,
/// more would leave a compute unit room for only one group.
inline constexpr int64_t kTileThreads = 256;

/// A matrix is lines (rows on the left of a product, columns on the right) that run along the depth
/// that is summed over. Tells whether neighbouring threads should read along one line.
inline bool reads_along_depth(int64_t line_stride, int64_t depth_stride) {
  return std::abs(depth_stride) == 1 || std::abs(line_stride) != 1;
}

/// The operand as matrices of this size, with the leading axes of `shape`.
inline Operand broadcast_matrices(const Operand& operand, const Shape& shape, int64_t rows,
                                  int64_t columns) {
  return operand.with(operand.view.broadcast(with_matrices(shape, rows, columns)));
}

/// Needs THREADS, the size of a group.
inline constexpr std::string_view kTileFunctions = R"(
#define UNROLLED _Pragma("unroll")

/* A tile lies in local memory as [depth][line]. The padding keeps it aligned for float4, and puts
   8 depths of 4 lines in 32 different banks. */
#define PITCH(lines) ((lines) + 4)

typedef struct { int line, depth; } Spot;

/* The element of a tile that a thread fetches on its `turn`, of lines * depth / THREADS. Along the
   depth, 8 neighbours take the 32 bytes of a memory sector, and each keeps to one depth. */
FUNCTION Spot spot_of(int thread, int turn, int lines, int depth, bool is_along_depth) {
  const u32 own = thread, lines_at_once = THREADS / depth, index = own + turn * THREADS;
  Spot spot;
  spot.line = is_along_depth ? own / 8 % lines_at_once + turn * lines_at_once : index % lines;
  spot.depth = is_along_depth ? own % 8 + own / 8 / lines_at_once * 8 : index / lines;
  return spot;
}

FUNCTION void read_four(float* destination, IN_LOCAL const float* source) {
  const float4 four = *(IN_LOCAL const float4*)source;
  destination[0] = four.x;
  destination[1] = four.y;
  destination[2] = four.z;
  destination[3] = four.w;
}

FUNCTION void write_four(IN_LOCAL float* destination, const float* source) {
  float4 four;
  four.x = source[0];
  four.y = source[1];
  four.z = source[2];
  four.w = source[3];
  *(IN_LOCAL float4*)destination = four;
}
)";

/// A power of two, for a kernel that needs this much local memory for each thread.
inline int64_t tile_threads(const Limits& limits, int64_t bytes_per_thread) {
  return std::bit_floor<uint64_t>(
      std::min({kTileThreads, limits.group_threads, limits.local_bytes / bytes_per_thread}));
}

/// Launches `groups` of `threads`, each along one axis, with the functions above.
inline void launch_tiles(KernelBuilder& kernel, std::string_view body, int64_t groups,
                         int64_t threads) {
  kernel.define("THREADS", threads);
  kernel.include(kTileFunctions);
  kernel.launch(body, {groups, 1, 1}, {threads, 1, 1});
}

}  // namespace ferrule::gpu
