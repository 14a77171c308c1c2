// Attention in one launch. The softmax is online: sums are kept relative to the highest score so
// far, and scaled down when a higher one comes, so no more than a block of scores ever exists.
#include "ops/attention.hpp"

#include "devices/gpu/steps/routines.hpp"
#include "devices/gpu/steps/tiles.hpp"

namespace ferrule::gpu {
namespace {

// A score of NaN or +infinity makes all of its query's weights NaN, which the operator may turn
// into zeros. So such a score spoils the total, but is kept out of the peak and the sums.
constexpr std::string_view kSoftmaxFunctions = R"(
#define LOWEST (-3.402823466e38f)

FUNCTION float higher(float peak, float score) {
  return score < INFINITY ? fmax(peak, score) : peak;
}

FUNCTION float weigh(float score, float peak, float* total) {
  const float weight = exp(score - peak);
  *total += weight;
  return score < INFINITY ? weight : 0;
}

FUNCTION bool is_sound(float total) { return total > 0 && total < INFINITY; }

FUNCTION float mask_score(float score, float addend, bool is_visible, float filler, int is_early) {
  return is_visible ? score + addend : is_early ? filler : filler + addend;
}

#define masked(score, query, key) \
  mask_score(score, addend(query, key), is_visible(query, key), filler, adds_mask_first)

/* Declares what turns a query's sums into its result. */
#define DECLARE_SHARE(share, total, query) \
  float share = 1 / (total); \
  if (!is_sound(total)) { \
    int hidden = 0; \
    while (zeroes_masked_queries && hidden < keys && masked(0, query, hidden) == -INFINITY) \
      ++hidden; \
    share = zeroes_nan_weights || hidden == keys ? 0 : NAN; \
  }
)";

// A group takes QUERIES queries of one head, and WIDTH columns of their result.
constexpr std::string_view kPrologue = R"(
  const int thread = THREAD(0);
  const int first_column = GROUP(0) % column_tiles * WIDTH;
  const int first_query = GROUP(0) / column_tiles % query_tiles * QUERIES;
  const int head = GROUP(0) / column_tiles / query_tiles;
  const int q_start = q_at0(head), k_start = k_at0(head), v_start = v_at0(head);
)";

// Two tiled products, with the weights between them in local memory. Threads form a square, in
// which each has ROWS queries, and first 4 keys and then COLUMNS columns.
constexpr std::string_view kTiledAttentionBody = R"(
  enum { ACROSS = 16, STEP = 16, KEYS = 4 * ACROSS };
  enum { ROWS = QUERIES / ACROSS, COLUMNS = WIDTH / ACROSS };
  /* A step of the queries and of the keys, or else of the values. */
  LOCAL float tiles[2 * STEP * PITCH(KEYS)] ALIGNED;
  LOCAL float weights[QUERIES * PITCH(KEYS)] ALIGNED;
  /* Each thread's part of a query's peak or total. */
  LOCAL float parts[QUERIES * ACROSS];
  IN_LOCAL float* const key_tile = tiles + STEP * PITCH(QUERIES);
  const int x = thread % ACROSS, first_row = thread / ACROSS * ROWS;

  float peaks[ROWS], totals[ROWS] = {0}, sums[ROWS][COLUMNS] = {{0}};
  UNROLLED for (int i = 0; i < ROWS; ++i) peaks[i] = LOWEST;

  for (int first_key = 0; first_key < keys; first_key += KEYS) {
    float scores[ROWS][4] = {{0}};
    for (int start = 0; start < depth; start += STEP) {
      UNROLLED for (int i = 0; i < QUERIES * STEP / THREADS; ++i) {
        const Spot spot = spot_of(thread, i, QUERIES, STEP, Q_ALONG_DEPTH);
        const int query = min(first_query + spot.line, queries - 1), d = start + spot.depth;
        tiles[spot.depth * PITCH(QUERIES) + spot.line] =
            d < depth ? q_load(q_start + q_at1(query) + q_at2(d)) : 0;
      }
      UNROLLED for (int i = 0; i < KEYS * STEP / THREADS; ++i) {
        const Spot spot = spot_of(thread, i, KEYS, STEP, K_ALONG_DEPTH);
        const int key = min(first_key + spot.line, keys - 1), d = start + spot.depth;
        key_tile[spot.depth * PITCH(KEYS) + spot.line] =
            d < depth ? k_load(k_start + k_at1(d) + k_at2(key)) : 0;
      }
      BARRIER();
#pragma unroll 4
      for (int d = 0; d < STEP; ++d) {
        float a[ROWS], b[4];
#if QUERIES == 64
        read_four(a, tiles + d * PITCH(QUERIES) + first_row);
#else
        a[0] = tiles[d * PITCH(QUERIES) + first_row];
#endif
        read_four(b, key_tile + d * PITCH(KEYS) + 4 * x);
        UNROLLED for (int i = 0; i < ROWS; ++i) {
          UNROLLED for (int j = 0; j < 4; ++j) scores[i][j] += a[i] * b[j];
        }
      }
      BARRIER();
    }

    UNROLLED for (int i = 0; i < ROWS; ++i) {
      const int query = min(first_query + first_row + i, queries - 1);
      float peak = peaks[i];
      UNROLLED for (int j = 0; j < 4; ++j) {
        const int key = first_key + 4 * x + j;
        scores[i][j] = key < keys ? masked(scores[i][j] * scale, query, key) : -INFINITY;
        peak = higher(peak, scores[i][j]);
      }
      parts[(first_row + i) * ACROSS + x] = peak;
    }
    BARRIER();
    UNROLLED for (int i = 0; i < ROWS; ++i) {
      float peak = LOWEST;
      UNROLLED for (int j = 0; j < ACROSS; ++j) {
        peak = fmax(peak, parts[(first_row + i) * ACROSS + j]);
      }
      const float fading = exp(peaks[i] - peak);
      peaks[i] = peak;
      totals[i] *= fading;
      UNROLLED for (int j = 0; j < COLUMNS; ++j) sums[i][j] *= fading;
      UNROLLED for (int j = 0; j < 4; ++j) scores[i][j] = weigh(scores[i][j], peak, totals + i);
      write_four(weights + (first_row + i) * PITCH(KEYS) + 4 * x, scores[i]);
    }

    for (int start = 0; start < KEYS && first_key + start < keys; start += STEP) {
      UNROLLED for (int i = 0; i < WIDTH * STEP / THREADS; ++i) {
        const Spot spot = spot_of(thread, i, WIDTH, STEP, V_ALONG_KEYS);
        const int column = first_column + spot.line, key = first_key + start + spot.depth;
        tiles[spot.depth * PITCH(WIDTH) + spot.line] =
            key < keys && column < width ? v_load(v_start + v_at1(key) + v_at2(column)) : 0;
      }
      BARRIER();
      for (int four = 0; four < STEP; four += 4) {
        float a[ROWS][4], b[COLUMNS];
        UNROLLED for (int i = 0; i < ROWS; ++i) {
          read_four(a[i], weights + (first_row + i) * PITCH(KEYS) + start + four);
        }
        UNROLLED for (int key = 0; key < 4; ++key) {
          UNROLLED for (int j = 0; j < COLUMNS; j += 4) {
            read_four(b + j, tiles + (four + key) * PITCH(WIDTH) + j * ACROSS + 4 * x);
          }
          UNROLLED for (int i = 0; i < ROWS; ++i) {
            UNROLLED for (int j = 0; j < COLUMNS; ++j) sums[i][j] += a[i][key] * b[j];
          }
        }
      }
      BARRIER();
    }
  }

  UNROLLED for (int i = 0; i < ROWS; ++i) parts[(first_row + i) * ACROSS + x] = totals[i];
  BARRIER();
  if (thread < QUERIES && first_query + thread < queries) {
    float total = 0;
    for (int j = 0; j < ACROSS; ++j) total += parts[thread * ACROSS + j];
    DECLARE_SHARE(share, total, first_query + thread)
    parts[thread * ACROSS] = share;
  }

  /* The sums leave through the weights' memory, which coalesces the stores. */
  UNROLLED for (int j = 0; j < COLUMNS; j += 4) {
    UNROLLED for (int i = 0; i < ROWS; ++i) {
      write_four(weights + (first_row + i) * PITCH(KEYS) + 4 * x, sums[i] + j);
    }
    BARRIER();
    for (int row = thread / KEYS; row < QUERIES; row += THREADS / KEYS) {
      const int query = first_query + row, column = first_column + j * ACROSS + thread % KEYS;
      if (query >= queries || column >= width) break;
      const float value = weights[row * PITCH(KEYS) + thread % KEYS] * parts[row * ACROSS];
      store(head, query, column, value);
    }
    BARRIER();
  }
)";

// One query. The group scores a key for each thread. Then each slice of LANES threads takes as many
// of those keys into a softmax of its own, and the slices meet only at the end.
constexpr std::string_view kSingleQueryBody = R"(
  enum {
    STEP = 8,
    LANES = THREADS < 32 ? THREADS : 32,
    SLICES = THREADS / LANES,
    COLUMNS = WIDTH / LANES
  };
  LOCAL float parts[STEP * PITCH(THREADS)];
  LOCAL float scores[THREADS];
  LOCAL float slice_peaks[SLICES];
  LOCAL float slice_totals[SLICES];
  LOCAL float slice_sums[SLICES][WIDTH];
  const int lane = thread % LANES, slice = thread / LANES, query = first_query;

  float peak = LOWEST, total = 0, sums[COLUMNS] = {0};
  for (int first_key = 0; first_key < keys; first_key += THREADS) {
    float products[STEP] = {0};
    for (int start = 0; start < depth; start += STEP) {
      UNROLLED for (int i = 0; i < STEP; ++i) {
        const Spot spot = spot_of(thread, i, THREADS, STEP, K_ALONG_DEPTH);
        const int key = first_key + spot.line, d = start + spot.depth;
        const float a = d < depth ? q_load(q_start + q_at1(query) + q_at2(d)) : 0;
        const float b = d < depth && key < keys ? k_load(k_start + k_at1(d) + k_at2(key)) : 0;
        products[i] += a * b;
      }
    }
    UNROLLED for (int i = 0; i < STEP; ++i) {
      const Spot spot = spot_of(thread, i, THREADS, STEP, K_ALONG_DEPTH);
      parts[spot.depth * PITCH(THREADS) + spot.line] = products[i];
    }
    BARRIER();
    float product = 0;
    UNROLLED for (int i = 0; i < STEP; ++i) product += parts[i * PITCH(THREADS) + thread];
    const int own_key = first_key + thread;
    scores[thread] = own_key < keys ? masked(product * scale, query, own_key) : -INFINITY;
    BARRIER();

    const float old_peak = peak;
    for (int i = 0; i < LANES; ++i) peak = higher(peak, scores[slice * LANES + i]);
    const float fading = exp(old_peak - peak);
    total *= fading;
    UNROLLED for (int j = 0; j < COLUMNS; ++j) sums[j] *= fading;
#pragma unroll 8
    for (int i = 0; i < LANES; ++i) {
      const int key = first_key + slice * LANES + i;
      const float weight = weigh(scores[slice * LANES + i], peak, &total);
      UNROLLED for (int j = 0; j < COLUMNS; ++j) {
        const int column = first_column + j * LANES + lane;
        const bool exists = key < keys && column < width;
        sums[j] += weight * (exists ? v_load(v_start + v_at1(key) + v_at2(column)) : 0);
      }
    }
  }

  if (lane == 0) {
    slice_peaks[slice] = peak;
    slice_totals[slice] = total;
  }
  UNROLLED for (int j = 0; j < COLUMNS; ++j) slice_sums[slice][j * LANES + lane] = sums[j];
  BARRIER();
  for (int j = thread; j < WIDTH && first_column + j < width; j += THREADS) {
    float top = LOWEST, whole = 0, sum = 0;
    for (int i = 0; i < SLICES; ++i) top = fmax(top, slice_peaks[i]);
    for (int i = 0; i < SLICES; ++i) {
      const float fading = exp(slice_peaks[i] - top);
      whole += slice_totals[i] * fading;
      sum += slice_sums[i][j] * fading;
    }
    DECLARE_SHARE(share, whole, query)
    const float value = sum * share;
    store(head, query, first_column + j, value);
  }
)";

// None of the sizes below has been measured on a GPU. Each says what it is derived from.

/// One query or four for each row of the square of threads.
constexpr int64_t kShortTile = 16, kTallTile = 64;
/// The usual widths of a head. A wider one is cut up, and each part scores the keys again.
constexpr int64_t kNarrowHead = 64, kWideHead = 128;
/// No more than this would leave three quarters of the short tile empty.
constexpr int64_t kFewQueries = 4;
/// The local arrays at their largest, over the threads of a full group.
constexpr int64_t kTiledBytesPerThread = 118, kSingleQueryBytesPerThread = 56;

// How many queries a group takes. The tall tile reads keys and values a quarter as often, but is of
// use only if it is mostly full and leaves no compute unit idle.
int64_t choose_query_tile(int64_t heads, int64_t queries, const Limits& limits) {
  if (queries <= kFewQueries || tile_threads(limits, kTiledBytesPerThread) < kTileThreads) return 1;
  const bool fills_device = heads * ceil_div(queries, kTallTile) >= limits.compute_units;
  return queries > kTallTile / 2 && fills_device ? kTallTile : kShortTile;
}

// Gives the kernel `addend(query, key)` and `is_visible(query, key)`. Returns their declarations.
std::string bind_masks(KernelBuilder& kernel, std::span<const Operand> masks,
                       const Indexing& indexing) {
  std::string declarations, addend = "0", is_visible = "true";
  for (const Operand& mask : masks) {
    const bool is_boolean = mask.type == element::boolean;
    const std::string_view name = is_boolean ? "visible" : "mask";
    kernel.read(name, mask, indexing);
    declarations += fmt::format("  const int {0}_start = {0}_at0(head);\n", name);
    (is_boolean ? is_visible : addend) =
        fmt::format("{0}_load({0}_start + {0}_at1(query) + {0}_at2(key))", name);
  }
  kernel.define("addend(query, key)", addend);
  kernel.define("is_visible(query, key)", is_visible);
  return declarations;
}

Operand plan_attention(const Task& task, const ops::Attention& op) {
  const std::span<const Operand> inputs = task.node.inputs;
  const Shape shape = task.node.output_shape();
  const int64_t row_axis = std::ssize(shape) - 2, column_axis = row_axis + 1;
  const int64_t queries = shape[row_axis], depth = inputs[0].shape().back();
  const int64_t keys = inputs[2].shape()[inputs[2].view.rank() - 2], width = shape.back();
  const int64_t heads = element_count(std::span(shape).first(row_axis));
  const Operand q = broadcast_matrices(inputs[0], shape, queries, depth);
  const Operand k = broadcast_matrices(inputs[1], shape, depth, keys);
  const Operand v = broadcast_matrices(inputs[2], shape, keys, width);
  std::vector<Operand> masks;
  for (const Operand& mask : inputs.subspan(3))
    masks.push_back(broadcast_matrices(mask, shape, queries, keys));
  // Laid out as the queries are, the heads join up again without a copy.
  const Axes order = ending_with(column_axis, q.view.order());
  // A decoder's few queries meet another number of keys each time, which a library plans for anew.
  if (queries > kFewQueries) {
    if (auto result = call_attention(task, op, order)) return *result;
  }
  Operand result = task.allocate_result(order);

  const int64_t query_tile = choose_query_tile(heads, queries, task.target.limits);
  const int64_t column_tile = width <= kNarrowHead ? kNarrowHead : kWideHead;
  const int64_t query_tiles = ceil_div(queries, query_tile);
  const int64_t column_tiles = ceil_div(width, column_tile);
  const bool is_tiled = query_tile > 1;
  KernelBuilder kernel(task, !is_tiled                  ? "attention_1"
                             : query_tile == kShortTile ? "attention_16"
                                                        : "attention_64");
  const Indexing indexing{all_axes(row_axis), {row_axis}, {column_axis}};
  kernel.read("q", q, indexing);
  kernel.read("k", k, indexing);
  kernel.read("v", v, indexing);
  kernel.store(task, result, indexing);
  const std::string mask_starts = bind_masks(kernel, masks, indexing);

  const auto is_along = [&](const Operand& operand, int64_t axis) {
    const Strides& strides = operand.view.strides;
    return reads_along_depth(strides[row_axis + column_axis - axis], strides[axis]);
  };
  kernel.define("K_ALONG_DEPTH", is_along(k, row_axis));
  if (is_tiled) {
    kernel.define("Q_ALONG_DEPTH", is_along(q, column_axis));
    kernel.define("V_ALONG_KEYS", is_along(v, row_axis));
  }
  kernel.define("QUERIES", query_tile);
  kernel.define("WIDTH", column_tile);
  kernel.number("queries", queries);
  kernel.number("keys", keys);
  kernel.number("depth", depth);
  kernel.number("width", width);
  kernel.number("query_tiles", query_tiles);
  kernel.number("column_tiles", column_tiles);
  kernel.number("zeroes_nan_weights", op.zeroes_nan_weights);
  kernel.number("zeroes_masked_queries", op.zeroes_masked_queries);
  kernel.number("adds_mask_first", op.adds_mask_first);
  kernel.real("scale", op.scale);
  kernel.real("filler", op.filler);
  kernel.include(kSoftmaxFunctions);
  launch_tiles(kernel,
               fmt::format("{}{}{}", kPrologue, mask_starts,
                           is_tiled ? kTiledAttentionBody : kSingleQueryBody),
               heads * query_tiles * column_tiles,
               tile_threads(task.target.limits, kSingleQueryBytesPerThread));
  return result;
}

constexpr Technique kAttentionTable[] = {technique<ops::Attention, plan_attention>()};

}  // namespace

extern constexpr Techniques kAttentionTechniques{kAttentionTable};

}  // namespace ferrule::gpu
