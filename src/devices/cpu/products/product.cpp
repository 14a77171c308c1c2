#include "devices/cpu/products/product.hpp"

#include <algorithm>

namespace ferrule::cpu {
namespace {

// The sides of the block of rows that stays in the second level of cache, 360 KB, while panels pass
// by. On Zen 3, BERT was 2% slower at a depth of 512; from 48 to 132 rows makes no difference.
constexpr int64_t kDepthBlock = 768;
constexpr int64_t kRowBlock = 120;
// A line of weights then feeds 48 cycles of arithmetic, which any memory keeps up with.
constexpr int64_t kLeastRows = 48;
// Four tiles, to pay for starting on a panel.
constexpr int64_t kLeastRowsOnCachedWeights = 4 * kTileRows;
// Few enough for the results to be in the cache still when the activation comes to them.
constexpr int64_t kFinishedColumns = 128;
// Each row is a pass over the matrix, which packing costs several of.
constexpr int64_t kMostUnpackedRows = 4;

}  // namespace

void multiply_pass(const Kernels& kernels, const Pass& pass, const Panels& weights,
                   Interval columns, const Destination& destination) {
  const bool is_first = pass.depth.begin == 0, is_last = pass.depth.end >= weights.depth;
  const int64_t panel_width = panel_width_for(pass.arithmetic, kernels);
  const auto panel_at = [&](int64_t column, int64_t depth) {
    const int64_t width = std::min(panel_width, round_up(weights.columns - column, kernels.lanes));
    return weights.at(column) + depth * width;
  };
  int64_t finished = columns.begin;
  for (int64_t column = columns.begin; column < columns.end; column += panel_width) {
    const int64_t end = std::min(column + panel_width, columns.end);
    const Destination here = destination.at(0, column);
    PanelProduct product{
        .rows = pass.rows,
        .panel = panel_at(column, pass.depth.begin),
        .columns = end - column,
        .bias = is_first ? here.bias : nullptr,
        .addend = is_first ? here.addend() : here.output,
        .bounds = is_last ? here.bounds() : Bounds(),
        .output = here.output,
        .upcoming = end < columns.end ? panel_at(end, pass.depth.begin)
                    : is_last         ? weights.at(round_up(columns.end, kernels.lanes))
                                      : panel_at(columns.begin, pass.depth.end),
        .is_cached = here.is_cached,
    };
    if (const int64_t done = product.panel - weights.data; done < std::ssize(pass.upcoming)) {
      product.upcoming = pass.upcoming.data() + done;
    }
    pass.arithmetic == Arithmetic::f32 ? kernels.multiply_panel(product)
                                       : kernels.scaled().multiply_panel(pass.arithmetic, product);
    if (is_last && (end == columns.end || end - finished >= kFinishedColumns)) {
      destination.at(0, finished).finish(kernels, {pass.rows.count, end - finished});
      finished = end;
    }
  }
}

void multiply(const Hardware& hardware, const Rows& rows, const Panels& weights, Interval columns,
              const Destination& destination) {
  const Kernels& kernels = *hardware.kernels;
  // A pass takes several whole segments, or a part of one.
  const int64_t parts = std::max<int64_t>(ceil_div(rows.segment_depth, kDepthBlock), 1);
  const int64_t passes =
      parts > 1 ? rows.segments * parts
                : std::clamp<int64_t>(ceil_div(weights.depth, kDepthBlock), 1, rows.segments);
  for (int64_t pass = 0, depth = 0; pass < passes; ++pass) {
    const Interval segments = parts > 1 ? Interval{pass / parts, pass / parts + 1}
                                        : even_part(rows.segments, passes, pass);
    const Interval part = even_part(rows.segment_depth, parts, pass % parts, kLineFloats);
    // The rows may stop short of the panels.
    const int64_t end = pass + 1 < passes ? depth + segments.size() * part.size() : weights.depth;
    const Rows own{rows.starts + segments.begin * rows.count,
                   rows.count,
                   segments.size(),
                   part.size(),
                   rows.offset + part.begin,
                   rows.padding};
    multiply_pass(kernels, {Arithmetic::f32, own, {depth, end}}, weights, columns, destination);
    depth = end;
  }
}

int64_t panel_width_for(Arithmetic arithmetic, const Kernels& kernels) {
  return is_paired(arithmetic) ? kPairedVectors * kernels.lanes : kernels.panel_width;
}

Rows rows_of(Source matrix, Extent extent, const float** table) {
  for (int64_t row = 0; row < extent.rows; ++row) table[row] = matrix.data + row * matrix.stride;
  return {table, extent.rows, 1, extent.columns};
}

std::optional<Unpacked> Unpacked::for_rows(int64_t rows, const View& matrix) {
  if (rows > kMostUnpackedRows || matrix.size() == 0) return std::nullopt;
  if (matrix.strides[0] == 1 && matrix.shape[0] > 1) return Unpacked(matrix.strides[1], true);
  if (matrix.strides[1] == 1 || matrix.shape[1] == 1) return Unpacked(matrix.strides[0], false);
  return std::nullopt;
}

void Unpacked::multiply(const Kernels& kernels, const Rows& rows, const float* matrix,
                        Interval columns, Target output) const {
  kernels.multiply_unpacked({rows,
                             {matrix + columns.begin * (is_transposed_ ? stride_ : 1), stride_},
                             is_transposed_,
                             columns.size(),
                             output.at(0, columns.begin)});
}

ProductTasks::ProductTasks(const Planning& planning, Size size)
    : size_(size), panel_width_(panel_width_for(size.arithmetic, *planning.hardware.kernels)) {
  const int64_t weights = size.depth * size.columns;
  const int64_t cycles = planning.hardware.cycles_to_multiply_add(weights * size.rows) +
                         Hardware::cycles_to_stream(weights + size.rows * size.columns);
  // Beyond one for each thread, a task has to make up for starting each panel, and for scaling.
  const int64_t all = size.batches * cycles;
  const int64_t tasks =
      std::max(std::min<int64_t>(planning.tasks_for(all), planning.steps.threads()),
               planning.tasks_for(all / (size.arithmetic == Arithmetic::f32 ? 2 : 6)));
  const int64_t wanted = ceil_div(tasks, size.batches);
  const int64_t threads = std::min(ceil_div(planning.steps.threads(), size.batches), wanted);
  const int64_t panels = ceil_div(size.columns, panel_width_);

  // A thread that keeps to its own rows from layer to layer reads nothing that another has written.
  // But it reads all the weights, which takes enough rows to hide, unless they stay in its cache.
  const bool weights_stay = weights * kFloatBytes <= planning.hardware.level2_bytes / 4;
  const int64_t most_row_blocks =
      size.rows / (weights_stay ? kLeastRowsOnCachedWeights : kLeastRows);
  const bool shares_out_columns =
      most_row_blocks < threads && weights > size.rows * size.fresh_depth;
  // Rows that have been scaled are worth staying with.
  goes_down_columns_ = shares_out_columns && size.arithmetic == Arithmetic::f32;

  row_blocks_ = ceil_div(size.rows, kRowBlock);
  if (shares_out_columns) {
    column_blocks_ = std::min(round_up(ceil_div(wanted, row_blocks_), threads), panels);
    row_blocks_ = std::max(row_blocks_, ceil_div(threads, column_blocks_));
  } else {
    row_blocks_ = round_up(
        std::max(row_blocks_, std::min(wanted, most_row_blocks / threads * threads)), threads);
    column_blocks_ = std::min(ceil_div(wanted, row_blocks_), panels);
  }
  row_blocks_ = std::min(row_blocks_, size.rows);
}

ProductTasks::Task ProductTasks::operator[](int64_t index) const {
  const auto [batch, block] = std::div(index, row_blocks_ * column_blocks_);
  const int64_t row = goes_down_columns_ ? block % row_blocks_ : block / column_blocks_;
  const int64_t column = goes_down_columns_ ? block / row_blocks_ : block % column_blocks_;
  return {batch, even_part(size_.rows, row_blocks_, row),
          even_part(size_.columns, column_blocks_, column, panel_width_)};
}

}  // namespace ferrule::cpu
