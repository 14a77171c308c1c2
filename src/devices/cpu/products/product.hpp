#pragma once

#include "devices/cpu/kernels/scaled.hpp"
#include "devices/cpu/products/destination.hpp"
#include "devices/cpu/products/packing.hpp"

namespace ferrule::cpu {

/// Multiplies a block of rows by these columns of `weights`, in pieces that fit the caches, and
/// applies the epilogue. `columns` starts at a panel; `destination` is at the block's first row.
void multiply(const Hardware& hardware, const Rows& rows, const Panels& weights, Interval columns,
              const Destination& destination);

int64_t panel_width_for(Arithmetic arithmetic, const Kernels& kernels);

/// A part of a product's depth, whose rows stay in the cache while the panels go by.
struct Pass {
  Arithmetic arithmetic;
  Rows rows;
  /// Down the panels. The last pass reaches their end, and applies the epilogue.
  Interval depth;
  /// Fetched towards the cache in the place of weights that are there already.
  std::span<const float> upcoming = {};
};

void multiply_pass(const Kernels& kernels, const Pass& pass, const Panels& weights,
                   Interval columns, const Destination& destination);

/// Fills `table` with the starts of evenly spaced rows.
Rows rows_of(Source matrix, Extent extent, const float** table);

/// The layout of a matrix that is multiplied where it lies. Packing it would cost more than a few
/// rows gain, as when one query meets a cache of keys.
class Unpacked {
 public:
  /// None for more than a few rows, or if neither axis of `matrix` has adjacent elements.
  static std::optional<Unpacked> for_rows(int64_t rows, const View& matrix);

  /// `output` is at the first of the matrix's columns.
  void multiply(const Kernels& kernels, const Rows& rows, const float* matrix, Interval columns,
                Target output) const;

 private:
  Unpacked(int64_t stride, bool is_transposed) : stride_(stride), is_transposed_(is_transposed) {}

  int64_t stride_;
  bool is_transposed_;
};

/// Products of one size, cut into blocks for the threads.
class ProductTasks {
 public:
  struct Size {
    int64_t batches;
    int64_t rows;
    int64_t depth;
    int64_t columns;
    /// The input elements behind each row: fewer than `depth` where windows overlap.
    int64_t fresh_depth = depth;
    Arithmetic arithmetic = Arithmetic::f32;
  };
  struct Task {
    int64_t batch;
    Interval rows;
    Interval columns;
  };

  ProductTasks(const Planning& planning, Size size);

  int64_t count() const { return size_.batches * row_blocks_ * column_blocks_; }
  int64_t most_rows() const { return ceil_div(size_.rows, row_blocks_); }
  Task operator[](int64_t index) const;

  /// Calls `multiply(task, left)` for each task, where `left` is `prepare(task, thread)`. A thread
  /// prepares its rows only once for all the blocks of columns that it takes in a run.
  void run(Team& team, auto prepare, auto multiply) const {
    struct Prepared {
      int64_t first_row = -1;
      decltype(prepare(Task(), 0)) left;
    };
    SmallVector<Prepared, 5> by_thread(team.size() + 1);
    team.for_each(count(), [&](int64_t index, int thread) {
      const Task task = (*this)[index];
      const int64_t first_row = task.batch * size_.rows + task.rows.begin;
      Prepared& own = by_thread[thread];
      if (own.first_row != first_row) own = {first_row, prepare(task, thread)};
      multiply(task, own.left);
    });
  }

 private:
  Size size_;
  int64_t panel_width_;
  bool goes_down_columns_;
  int64_t row_blocks_;
  int64_t column_blocks_;
};

}  // namespace ferrule::cpu
