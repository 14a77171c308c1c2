// The three kernels behind MatMul and convolution.
#include "devices/gpu/steps/product.hpp"

#include <array>

#include "base/strided_copy.hpp"
#include "base/weights/weight_block.hpp"
#include "devices/gpu/dialect.hpp"
#include "devices/gpu/steps/tiles.hpp"

namespace ferrule::gpu {
namespace {

// A group computes SIDE by SIDE sums, and a thread SPAN by SPAN of them. Where that leaves threads
// over, they form slices that divide the depth, so a small tile keeps as many busy as a large one.
constexpr std::string_view kTiledBody = R"(
  enum {
    ACROSS = SIDE / SPAN,
    SLICES = THREADS / (ACROSS * ACROSS),
    STEP = FETCHES * THREADS / SIDE,
    TILE = STEP * PITCH(SIDE)
  };
  /* Two pairs of tiles: one is multiplied while the other is filled. */
  LOCAL float tiles[4 * TILE] ALIGNED;
  const int thread = THREAD(0);
  const int x = thread % ACROSS, y = thread / ACROSS % ACROSS, slice = thread / (ACROSS * ACROSS);
  const int first_column = GROUP(0) % column_tiles * SIDE;
  const int first_row = GROUP(0) / column_tiles % row_tiles * SIDE;
  const int batch = GROUP(0) / column_tiles / row_tiles;

  /* Lines past the edge repeat the last one, and their sums are dropped. */
  Spot left_spots[FETCHES], right_spots[FETCHES];
  Row row_starts[FETCHES];
  int column_starts[FETCHES];
  UNROLLED for (int i = 0; i < FETCHES; ++i) {
    left_spots[i] = spot_of(thread, i, SIDE, STEP, LEFT_ALONG_DEPTH);
    right_spots[i] = spot_of(thread, i, SIDE, STEP, RIGHT_ALONG_DEPTH);
    row_starts[i] = find_row(batch, min(first_row + left_spots[i].line, rows - 1));
    column_starts[i] = find_column(batch, min(first_column + right_spots[i].line, columns - 1));
  }

  float sums[SPAN][SPAN] = {{0}};
  for (int start = 0, pair = 0; start - STEP < depth; start += STEP, pair = 1 - pair) {
    /* Nothing waits for these loads until the previous step's arithmetic is done. */
    float next_left[FETCHES];
    Stored next_right[FETCHES];
    UNROLLED for (int i = 0; i < FETCHES; ++i) {
      const int left_k = start + left_spots[i].depth, right_k = start + right_spots[i].depth;
      next_left[i] = left_k < depth ? row_element(row_starts[i], left_k) : 0;
      next_right[i] = right_k < depth ? right_data[column_starts[i] + right_at1(right_k)] : 0;
    }

    if (start > 0) {
      IN_LOCAL const float* ready = tiles + (1 - pair) * 2 * TILE + slice * PITCH(SIDE);
      UNROLLED for (int k = 0; k < STEP; k += SLICES) {
        /* A thread's lines come in fours, which its neighbours' follow without a gap. */
        float a[SPAN], b[SPAN];
        UNROLLED for (int i = 0; i < SPAN; i += 4) {
          read_four(a + i, ready + k * PITCH(SIDE) + i * ACROSS + 4 * y);
          read_four(b + i, ready + TILE + k * PITCH(SIDE) + i * ACROSS + 4 * x);
        }
        UNROLLED for (int i = 0; i < SPAN; ++i) {
          UNROLLED for (int j = 0; j < SPAN; ++j) sums[i][j] += a[i] * b[j];
        }
      }
    }

    IN_LOCAL float* vacant = tiles + pair * 2 * TILE;
    UNROLLED for (int i = 0; i < FETCHES; ++i) {
      const Spot a = left_spots[i], b = right_spots[i];
      vacant[a.depth * PITCH(SIDE) + a.line] = next_left[i];
      vacant[TILE + b.depth * PITCH(SIDE) + b.line] = widen(next_right[i]);
    }
    BARRIER();
  }

  /* The sums leave through local memory, a row from each thread at a time. That adds up the slices,
     coalesces the stores, and needs only one copy of the epilogue. */
  for (int pass = 0; pass < SPAN; ++pass) {
    UNROLLED for (int i = 0; i < SPAN; ++i) {
      if (i != pass) continue;
      UNROLLED for (int j = 0; j < SPAN; j += 4) {
        write_four(tiles + (slice * ACROSS + y) * SIDE + j * ACROSS + 4 * x, sums[i] + j);
      }
    }
    BARRIER();
    for (int i = thread; i < ACROSS * SIDE; i += THREADS) {
      float sum = 0;
      UNROLLED for (int part = 0; part < SLICES; ++part) sum += tiles[part * ACROSS * SIDE + i];
      const int row = first_row + 4 * (pass / 4 * ACROSS + i / SIDE) + pass % 4;
      const int column = first_column + i % SIDE;
      if (row < rows && column < columns) finish(batch, row, column, sum);
    }
    BARRIER();
  }
)";

// `lanes` threads share a column, and read each of its elements once for all rows.
constexpr std::string_view kMatrixVectorBody = R"(
  LOCAL float partial[ROWS][THREADS];
  const int thread = THREAD(0), width = THREADS / lanes;
  const int lane = RIGHT_ALONG_DEPTH ? thread % lanes : thread / width;
  const int lane_gap = RIGHT_ALONG_DEPTH ? 1 : width;
  const int batch = GROUP(0) / column_tiles;
  const int column =
      GROUP(0) % column_tiles * width + (RIGHT_ALONG_DEPTH ? thread / lanes : thread % width);

  const int column_start = find_column(batch, min(column, columns - 1));
  Row row_starts[ROWS];
  UNROLLED for (int i = 0; i < ROWS; ++i) row_starts[i] = find_row(batch, min(i, rows - 1));

  float sums[ROWS] = {0};
  for (int start = lane; start < depth; start += FETCHES * lanes) {
    Stored weights[FETCHES];
    UNROLLED for (int i = 0; i < FETCHES; ++i) {
      const int k = start + i * lanes;
      weights[i] = k < depth ? right_data[column_start + right_at1(k)] : 0;
    }
    UNROLLED for (int i = 0; i < FETCHES; ++i) {
      const int k = start + i * lanes;
      UNROLLED for (int row = 0; row < ROWS; ++row) {
        sums[row] += (k < depth ? row_element(row_starts[row], k) : 0) * widen(weights[i]);
      }
    }
  }

  UNROLLED for (int row = 0; row < ROWS; ++row) partial[row][thread] = sums[row];
  BARRIER();
  for (int reach = lanes / 2; reach > 0; reach /= 2) {
    UNROLLED for (int row = 0; row < ROWS; ++row) {
      if (lane < reach) partial[row][thread] += partial[row][thread + reach * lane_gap];
    }
    BARRIER();
  }
  if (lane == 0 && column < columns) {
    for (int row = 0; row < rows; ++row) finish(batch, row, column, partial[row][thread]);
  }
)";

// A thread takes ROWS rows of one column, `parts` apart.
constexpr std::string_view kDirectBody = R"(
  const int part = BY_ROWS ? i % parts : i / (batches * columns);
  const int line = BY_ROWS ? i / parts : i % (batches * columns);
  const int batch = line / columns, column = line % columns;

  const int column_start = find_column(batch, column);
  Row row_starts[ROWS];
#pragma unroll
  for (int j = 0; j < ROWS; ++j) row_starts[j] = find_row(batch, min(part + j * parts, rows - 1));

  Sum sums[ROWS] = {0};
  for (int k = 0; k < depth; ++k) {
    const Sum weight = right_load(column_start + right_at1(k));
#pragma unroll
    for (int j = 0; j < ROWS; ++j) sums[j] += (Sum)row_element(row_starts[j], k) * weight;
  }
#pragma unroll
  for (int j = 0; j < ROWS; ++j) {
    const int row = part + j * parts;
    if (row < rows) finish(batch, row, column, (right_type)sums[j]);
  }
)";

// None of the sizes below has been measured on a GPU. Each says what it is derived from.

/// Elements of each side that a thread holds for the next step: with 64 sums and their operands,
/// that stays within the 128 registers at which two groups fit in a compute unit.
constexpr int64_t kTileFetches = 4;
/// Four tiles, of which the padding is at most a fifth.
constexpr int64_t kTileBytesPerThread = 5 * kTileFetches * sizeof(float);
/// With fewer, a step would be less than the 8 elements deep that `spot_of` needs.
constexpr int64_t kLeastTileThreads = 32;
/// Rows that share each load of a weight outside the tiles. More would fill over a quarter of the
/// smallest tile, which then reads less.
constexpr int64_t kFewRows = 4;

struct Tile {
  std::string_view name;
  int64_t side;
  int64_t span;

  int64_t slice_threads() const { return (side / span) * (side / span); }
};

constexpr std::array<Tile, 4> kTiles{
    {{"product_16", 16, 4}, {"product_32", 32, 4}, {"product_64", 64, 4}, {"product_128", 128, 8}}};

// The instructions that a thread of the busiest compute unit issues, counted roughly from the
// kernel's text. Large tiles need fewer for each sum, but may be mostly empty or leave units idle.
int64_t cost_of(const Tile& tile, const Product& product, int64_t threads, const Limits& limits) {
  constexpr int64_t per_fetch = 12, per_store = 40;
  constexpr int64_t groups_to_hide_loads = 2;
  const int64_t step = kTileFetches * threads / tile.side;
  const int64_t slice_depth = step * tile.slice_threads() / threads;
  const int64_t per_step = slice_depth * tile.span * (tile.span + 2) + 2 * kTileFetches * per_fetch;
  const int64_t stores = tile.span * ceil_div(tile.side * tile.side / tile.span, threads);
  const int64_t groups =
      product.batches * ceil_div(product.rows, tile.side) * ceil_div(product.columns, tile.side);
  return std::max(ceil_div(groups, limits.compute_units), groups_to_hide_loads) *
         (ceil_div(product.depth, step) * per_step + stores * per_store);
}

// Returns the body, after the declarations that it needs.
std::string with_operands(KernelBuilder& kernel, const Product& product, std::string_view body) {
  kernel.number("batches", product.batches);
  kernel.number("rows", product.rows);
  kernel.number("depth", product.depth);
  kernel.number("columns", product.columns);
  kernel.define("Stored", storage_type(product.type));
  kernel.define("widen(stored)", from_storage(product.type, "(stored)"));
  return product.bind(kernel).append(body);
}

void plan_tiles(const Task& task, const Product& product, int64_t threads) {
  const Tile tile = std::ranges::min(kTiles, {}, [&](const Tile& candidate) {
    return candidate.slice_threads() > threads
               ? std::numeric_limits<int64_t>::max()
               : cost_of(candidate, product, threads, task.target.limits);
  });
  const int64_t row_tiles = ceil_div(product.rows, tile.side);
  const int64_t column_tiles = ceil_div(product.columns, tile.side);
  KernelBuilder kernel(task, tile.name);
  kernel.define("SIDE", tile.side);
  kernel.define("SPAN", tile.span);
  kernel.define("FETCHES", kTileFetches);
  kernel.define("LEFT_ALONG_DEPTH", product.is_left_along_depth);
  kernel.define("RIGHT_ALONG_DEPTH", product.is_right_along_depth);
  kernel.number("row_tiles", row_tiles);
  kernel.number("column_tiles", column_tiles);
  launch_tiles(kernel, with_operands(kernel, product, kTiledBody),
               product.batches * row_tiles * column_tiles, threads);
}

void plan_matrix_vector(const Task& task, const Product& product, int64_t threads) {
  // Memory's bandwidth times its latency is about 32 KiB for each compute unit of a large GPU, and
  // that much has to be on its way at all times.
  constexpr int64_t fetches = 8, unit_threads = 1024;
  // Neighbouring threads read 128 bytes together, or at least the 32 of a sector.
  constexpr int64_t line_threads = 32, sector_threads = 8;
  const bool is_along_depth = product.is_right_along_depth;
  const int64_t most_lanes = is_along_depth ? threads : threads / sector_threads;
  int64_t lanes = std::min<int64_t>(is_along_depth ? line_threads : threads / line_threads,
                                    std::bit_ceil<uint64_t>(product.depth));
  while (lanes < most_lanes && lanes * fetches < product.depth &&
         lanes * product.batches * product.columns <
             unit_threads * task.target.limits.compute_units) {
    lanes *= 2;
  }

  const int64_t column_tiles = ceil_div(product.columns, threads / lanes);
  KernelBuilder kernel(task, "matrix_vector");
  kernel.define("ROWS", product.rows == 1 ? 1 : kFewRows);
  kernel.define("FETCHES", fetches);
  kernel.define("RIGHT_ALONG_DEPTH", is_along_depth);
  kernel.number("lanes", lanes);
  kernel.number("column_tiles", column_tiles);
  launch_tiles(kernel, with_operands(kernel, product, kMatrixVectorBody),
               product.batches * column_tiles, threads);
}

}  // namespace

void plan_direct_product(const Task& task, const Product& product, bool is_by_rows) {
  const int64_t parts = ceil_div(product.rows, kFewRows);
  KernelBuilder kernel(task, "direct");
  // Integers wrap, which only unsigned ones may.
  const std::string_view integer = element::size_of(product.type) > 4 ? "u64" : "u32";
  kernel.define("Sum", element::is_real(product.type) ? "float" : integer);
  kernel.define("ROWS", kFewRows);
  kernel.define("BY_ROWS", is_by_rows);
  kernel.number("parts", parts);
  kernel.launch_each(with_operands(kernel, product, kDirectBody),
                     product.batches * product.columns * parts);
}

void plan_product(const Task& task, const Product& product) {
  const int64_t threads = tile_threads(task.target.limits, kTileBytesPerThread);
  // With fewer multiplications than a group has threads, a matrix does not deserve a group.
  const bool is_tiny = product.rows * product.columns * product.depth < kTileThreads;
  if (!element::is_real(product.type) || is_tiny || threads < kLeastTileThreads) {
    plan_direct_product(task, product, false);
  } else if (product.rows <= kFewRows) {
    plan_matrix_vector(task, product, threads);
  } else {
    plan_tiles(task, product, threads);
  }
}

Operand as_weights(const Task& task, const Operand& operand, const Axes& order, bool allows_f16) {
  if (!operand.weight || operand.view.size() == 0) return operand;
  if (!allows_f16 || operand.type != element::f32) return task.steps.in_order(operand, order);
  const View wanted = View::dense(operand.shape(), order);
  const auto fill = [&](void* memory) {
    const Tensor ordered(operand.type, {wanted.size()});
    StridedCopy(operand.type, operand.view, wanted)
        .run(on_loan(operand.weight).data(), ordered.data());
    convert(array_of(ordered), {element::f16, ordered.get_shape(), memory});
  };
  return task.steps.prepared(operand.weight, {"f16", order}, wanted, fill, element::f16);
}

}  // namespace ferrule::gpu
