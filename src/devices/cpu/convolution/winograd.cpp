#include "devices/cpu/convolution/winograd.hpp"

#include <algorithm>
#include <cmath>

#include "devices/cpu/convolution/convolution.hpp"
#include "devices/cpu/convolution/winograd_filters.hpp"

namespace ferrule::cpu {
namespace {

// From 36 to 72 made no difference on Zen 5 or Zen 3, and 24 was 3 to 15% slower.
constexpr int64_t kTileBlock = 4 * kPairedRows;
constexpr int64_t kMostPoints = 36;
// In each of a tile's rows. Four of them stay in the first level of cache.
constexpr int64_t kFinishedFloats = 1024;
constexpr int64_t kColumnBlock = WinogradFilters::kBlock;

// The tiles of inputs, which are themselves a window: of side m + 2, at a stride of m.
Sliding tiles_of(Sliding sliding, int64_t m) {
  for (Sliding::Axis* axis : {&sliding.vertical, &sliding.horizontal}) {
    axis->window.size = m + 2;
    axis->window.stride = m;
    axis->output_length = ceil_div(axis->output_length, m);
  }
  return sliding;
}

/// The three stages, on a block of tiles and a block of output channels at a time, which stay in
/// the cache from one stage to the next.
class Winograd {
 public:
  Winograd(const Hardware& hardware, const Sliding& sliding, int64_t filters, int64_t m)
      : hardware_(hardware),
        m_(m),
        points_(winograd_point_count(m)),
        channels_(sliding.channels),
        filters_(hardware, channels_, filters, m),
        row_stride_(filters_.scaled() ? filters_.scaled()->row_stride() : channels_),
        image_{sliding.vertical.output_length, sliding.horizontal.output_length},
        tiles_(tiles_of(sliding, m), sliding.channels) {}

  const WinogradFilters& filters() const { return filters_; }
  int64_t tile_count() const { return tiles_.sliding().pixels(); }
  /// From one tile's transformed inputs to the next's. It is in floats, as are the sizes below.
  int64_t row_stride() const { return row_stride_; }
  /// With a spare line for each point, so that their streams fall into different sets of the cache.
  static int64_t point_stride(int64_t tiles, int64_t width) {
    return round_up(tiles * width, 2 * kLineFloats) + kLineFloats;
  }
  int64_t inputs_stride(int64_t tiles) const { return point_stride(tiles, row_stride_); }
  int64_t inputs_size(int64_t tiles) const { return points_ * inputs_stride(tiles); }
  int64_t work_size(int64_t tiles) const {
    return table_size(tiles) +
           points_ * std::max(point_stride(tiles, kColumnBlock), point_stride(1, channels_));
  }

  /// `transformed` is the place of the first of `tiles`, with its stride from point to point.
  /// False if they cannot be scaled.
  bool transform_inputs(const float* input, const float* weights, Interval tiles,
                        Target transformed, float* work) const {
    auto* table = reinterpret_cast<const float**>(work);
    if (!filters_.scaled()) {
      kernels().winograd_inputs(m_, tiles_.rows(input, tiles, table), {transformed.data, channels_},
                                transformed.stride);
      return true;
    }
    // One tile at a time, whose points are scaled while they are in the nearest cache.
    const Target unscaled{work + table_size(tiles.size()), point_stride(1, channels_)};
    std::array<const float*, kMostPoints> pixels, points;
    const Rows rows = rows_of(unscaled, {points_, channels_}, points.data());
    tiles_.rows(input, tiles, table);
    bool are_regular = true;
    for (int64_t tile = 0; tile < tiles.size(); ++tile) {
      for (int64_t i = 0; i < points_; ++i) pixels[i] = table[i * tiles.size() + tile];
      kernels().winograd_inputs(m_, {pixels.data(), 1, points_, channels_}, unscaled,
                                unscaled.stride);
      are_regular &= filters_.scaled()->scale(rows, weights, transformed.at(0, tile * row_stride_));
    }
    return are_regular;
  }

  /// The products and the output transform. False if a result is not finite.
  bool finish(Source transformed, const float* weights, Interval tiles, int64_t block,
              const Destination& destination, float* work) const {
    const int64_t columns = filters_.filters_in(block);
    const int64_t width = round_up(columns, kLineFloats);
    const Target products{work + table_size(tiles.size()), point_stride(tiles.size(), width)};
    Rows rows = rows_of({transformed.data, row_stride_}, {tiles.size(), channels_},
                        reinterpret_cast<const float**>(work));
    for (int64_t point = 0; point < points_; ++point, rows.offset += transformed.stride) {
      filters_.multiply(rows, weights, block, point, {products.at(point, 0).data, width});
    }

    bool is_finite = true;
    const Sliding& grid = tiles_.sliding();
    for (int64_t tile = tiles.begin, waiting = 0; tile < tiles.end; ++tile) {
      const auto [row, tile_x] = std::div(tile, grid.horizontal.output_length);
      const auto [image, tile_y] = std::div(row, grid.vertical.output_length);
      const int64_t y = tile_y * m_, x = tile_x * m_;
      const Extent extent{std::min(m_, image_.rows - y), std::min(m_, image_.columns - x)};
      const Destination here =
          destination.at((image * image_.rows + y) * image_.columns + x, block * kColumnBlock);
      is_finite &= kernels().winograd_outputs(
          m_, {products.at(0, (tile - tiles.begin) * width), columns, extent, image_.columns,
               here.bias, here.addend(), here.bounds(), here.output});
      // The rest of the epilogue waits for a few tiles, whose rows are worth a call.
      waiting += extent.columns;
      const bool ends_run = tile + 1 == tiles.end || x + m_ >= image_.columns;
      if (!ends_run && waiting * columns < kFinishedFloats) continue;
      for (int64_t i = 0; i < extent.rows; ++i) {
        here.at(i * image_.columns + extent.columns - waiting, 0)
            .finish(kernels(), {waiting, columns});
      }
      waiting = 0;
    }
    return is_finite;
  }

 private:
  const Kernels& kernels() const { return *hardware_.kernels; }
  int64_t table_size(int64_t tiles) const {
    return round_up(tiles_.table_bytes(tiles) / kFloatBytes, kLineFloats);
  }

  Hardware hardware_;
  int64_t m_;
  int64_t points_;
  int64_t channels_;
  WinogradFilters filters_;
  int64_t row_stride_;
  Extent image_;  // of the output
  Patches tiles_;
};

/// How the stages are shared out. The frame's operands are the input and the transformed weights.
struct Schedule {
  std::function<void(const Frame&, const Destination&, std::atomic<bool>& is_spoilt)> convolve;
  int64_t scratch_size;
};

// With many tiles, each task takes a block of them through all three stages.
Schedule by_tiles(const Planning& planning, const Winograd& winograd) {
  const int64_t tiles = winograd.tile_count();
  const int64_t tasks = round_up(ceil_div(tiles, kTileBlock), planning.steps.threads());
  const int64_t most = ceil_div(tiles, tasks);
  const auto convolve = [=](const Frame& frame, const Destination& destination,
                            std::atomic<bool>& is_spoilt) {
    frame.team.for_each(tasks, [&](int64_t task, int thread) {
      const Interval own = even_part(tiles, tasks, task);
      const Target inputs{frame.scratch(thread), winograd.inputs_stride(most)};
      float* work = inputs.data + winograd.inputs_size(most);
      if (!winograd.transform_inputs(frame.data(0), frame.data(1), own, inputs, work))
        is_spoilt = true;
      for (int64_t block = 0; block < winograd.filters().blocks(); ++block) {
        if (!winograd.finish(inputs, frame.data(1), own, block, destination, work))
          is_spoilt = true;
      }
    });
  };
  return {convolve, winograd.inputs_size(most) + winograd.work_size(most)};
}

// With few, the threads transform them all into a third operand, and then share out the weights.
Schedule by_filters(const Planning& planning, const Winograd& winograd) {
  const int64_t tiles = winograd.tile_count();
  const int64_t input_tasks = std::min<int64_t>(tiles, planning.steps.threads());
  // Enough blocks for the threads, and for the products of each to stay in the cache.
  const int64_t tile_blocks =
      std::clamp(ceil_div(planning.steps.threads(), winograd.filters().blocks()),
                 ceil_div(tiles, 2 * kTileBlock), ceil_div(tiles, kTileRows));
  const auto convolve = [=](const Frame& frame, const Destination& destination,
                            std::atomic<bool>& is_spoilt) {
    const auto inputs_of = [&](Interval own) {
      return Target{frame.data(2) + own.begin * winograd.row_stride(),
                    winograd.inputs_stride(tiles)};
    };
    frame.team.for_each(input_tasks, [&](int64_t task, int thread) {
      const Interval own = even_part(tiles, input_tasks, task);
      if (!winograd.transform_inputs(frame.data(0), frame.data(1), own, inputs_of(own),
                                     frame.scratch(thread))) {
        is_spoilt = true;
      }
    });
    frame.team.for_each(winograd.filters().blocks() * tile_blocks, [&](int64_t task, int thread) {
      const Interval own = even_part(tiles, tile_blocks, task % tile_blocks);
      if (!winograd.finish(inputs_of(own), frame.data(1), own, task / tile_blocks, destination,
                           frame.scratch(thread))) {
        is_spoilt = true;
      }
    });
  };
  return {convolve, winograd.work_size(ceil_div(tiles, std::min(input_tasks, tile_blocks)))};
}

std::string_view name_of(const std::optional<ScaledForm>& scaled, int64_t m) {
  return m == 4 ? name_for(scaled, "winograd_4x4", "paired_winograd_4x4", "int16_winograd_4x4")
                : name_for(scaled, "winograd_2x2", "paired_winograd_2x2", "int16_winograd_2x2");
}

}  // namespace

bool suits_winograd(const ops::Window& window) {
  const auto is_plain_3 = [](const ops::WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return window.axes.size() == 2 && std::ranges::all_of(window.axes, is_plain_3);
}

std::optional<int64_t> choose_winograd(const Planning& planning, const ops::Conv& conv,
                                       const Layer& layer) {
  if (conv.groups != 1 || !suits_winograd(conv.window)) return std::nullopt;

  const Hardware& hardware = planning.hardware;
  const Shape& shape = layer.output_shape;
  const int64_t lanes = hardware.kernels->lanes, channels = layer.input.shape()[1],
                filters = shape[1];
  if (channels < 16) return std::nullopt;
  // Memory gives each of up to eight cores some 1.3 floats a cycle, while it computes.
  const int64_t sharing = ceil_div(planning.steps.threads(), 8);
  const auto cycles = [&](Arithmetic arithmetic, int64_t rows, int64_t depth, int64_t matrices) {
    const int64_t words = words_for(arithmetic, depth) * round_up(filters, lanes);
    return matrices * std::max(rows * cycles_for_row(hardware, arithmetic, depth, filters),
                               words * sharing * 3 / 4);
  };

  std::optional<int64_t> best;
  // A near tie is not worth the memory.
  int64_t least = cycles(choose_arithmetic(hardware, 9 * channels, filters),
                         shape[0] * shape[2] * shape[3], 9 * channels, 1) *
                  9 / 10;
  const Arithmetic arithmetic = WinogradFilters::arithmetic_for(hardware, channels, filters);
  for (const int64_t m : {2, 4}) {
    const int64_t tiles = shape[0] * ceil_div(shape[2], m) * ceil_div(shape[3], m);
    const int64_t points = winograd_point_count(m);
    // Four cycles to transform each vector of each point, in or out.
    const int64_t transforms =
        4 * tiles * points * (ceil_div(channels, lanes) + ceil_div(filters, lanes));
    if (const int64_t total = cycles(arithmetic, tiles, channels, points) + transforms;
        total < least) {
      best = m;
      least = total;
    }
  }
  return best;
}

Operand plan_winograd(const Planning& planning, const ops::Conv& conv, const Layer& layer,
                      int64_t m) {
  StepBuilder& steps = planning.steps;
  const Operand input = planning.with_innermost(layer.input, 1);
  const Sliding sliding(input.view, conv.window.resolve(input.shape()), layer.output_shape);
  const Winograd winograd(planning.hardware, sliding, layer.output_shape[1], m);
  const Tensor& filters = layer.weights.weight;
  const Operand weights = winograd.filters().plan(steps, filters);
  const DirectConvolution direct(planning, {sliding, sliding.channels}, layer.weights, 1,
                                 /*has_dense_weights=*/false);

  std::vector<Operand> operands{input, weights};
  // Each block of tiles reads all the weights, which takes four tiles of rows to hide.
  const bool has_many_tiles = winograd.tile_count() >= 4 * kTileRows * steps.threads();
  const Schedule schedule = (has_many_tiles ? by_tiles : by_filters)(planning, winograd);
  if (!has_many_tiles) {
    operands.push_back(
        planning.allocate(View::dense({winograd.inputs_size(winograd.tile_count())})));
  }

  const auto run = [schedule, direct, filters](const Frame& frame, const Destination& destination) {
    std::atomic<bool> is_spoilt = false;
    schedule.convolve(frame, destination, is_spoilt);
    if (!is_spoilt) return;
    // The transforms turn an infinity into NaNs, and spread those over its whole tile.
    const Tensor packed(element::f32, {direct.multiplier().packing().size()});
    direct.multiplier().packing().run(frame.team, filters.data<float>(), packed.data<float>());
    direct.run(frame, frame.data(0), packed.data<float>(), destination);
  };
  return LayerOutput(planning, layer, channels_last(4))
      .add_step(name_of(winograd.filters().scaled(), m), operands, run,
                std::max(schedule.scratch_size * kFloatBytes, direct.scratch_bytes()));
}

}  // namespace ferrule::cpu
