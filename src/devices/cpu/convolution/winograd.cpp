#include "devices/cpu/convolution/winograd.hpp"

#include <algorithm>
#include <cmath>

#include "devices/cpu/convolution/convolution.hpp"
#include "devices/cpu/convolution/winograd_choice.hpp"
#include "devices/cpu/convolution/winograd_filters.hpp"
#include "devices/cpu/convolution/winograd_tiles.hpp"

namespace ferrule::cpu {
namespace {

// From 36 to 72 made no difference on Zen 5 or Zen 3, and 24 was 3 to 15% slower.
constexpr int64_t kTileBlock = 4 * kPairedRows;
constexpr int64_t kMostPoints = 36;
// In each of a tile's rows. Four of them stay in the first level of cache.
constexpr int64_t kFinishedFloats = 1024;
constexpr int64_t kColumnBlock = WinogradFilters::kBlock;

/// The three stages, on a block of tiles and a block of output channels at a time, which stay in
/// the cache from one stage to the next.
class Winograd {
 public:
  Winograd(const Hardware& hardware, const Sliding& sliding, const Shape& filters,
           WinogradForm form, std::optional<Prologue> prologue)
      : hardware_(hardware),
        form_(form),
        points_(form.point_count()),
        channels_(sliding.channels),
        filters_(hardware, filters, form),
        row_stride_(filters_.scaled() ? filters_.scaled()->row_stride() : filters_.depth()),
        tiles_(sliding, form),
        prologue_(std::move(prologue)) {}

  const WinogradFilters& filters() const { return filters_; }
  /// Among a frame's operands, it follows the input or those of the prologue.
  size_t weights_index() const { return prologue_ ? prologue_->operands().size() : 1; }
  int64_t tile_count() const { return tiles_.count(); }
  /// From one tile's transformed inputs to the next's. It is in floats, as are the sizes below.
  int64_t row_stride() const { return row_stride_; }
  /// With a spare line for each point, so that their streams fall into different sets of the cache.
  static int64_t point_stride(int64_t tiles, int64_t width) {
    return round_up(tiles * width, 2 * kLineFloats) + kLineFloats;
  }
  int64_t inputs_stride(int64_t tiles) const { return point_stride(tiles, row_stride_); }
  int64_t inputs_size(int64_t tiles) const { return points_ * inputs_stride(tiles); }
  int64_t work_size(int64_t tiles) const {
    return prologue_size(tiles) + table_size(tiles) +
           points_ * std::max(point_stride(tiles, kColumnBlock), point_stride(1, filters_.depth()));
  }

  /// `transformed` is the place of the first of `tiles`, with its stride from point to point.
  /// False if they cannot be scaled.
  bool transform_inputs(const Frame& frame, Interval tiles, Target transformed, float* work) const {
    const float* input =
        prologue_ ? prologue_->run(frame, tiles_.pixels_of(tiles), work) : frame.data(0);
    work += prologue_size(tiles.size());
    auto* table = reinterpret_cast<const float**>(work);
    tiles_.point_at(input, tiles, table);
    const auto for_each_piece = [&](Target output, auto body) {
      for (const Interval piece : filters_.pieces()) {
        body(table + tiles_.segment_of(piece.begin) * tiles.size(), output.data);
        output.data += channels_;
      }
    };
    if (!filters_.scaled()) {
      for_each_piece(transformed, [&](const float** starts, float* output) {
        kernels().winograd_inputs(form_, {starts, tiles.size(), points_, channels_},
                                  {output, row_stride_}, transformed.stride);
      });
      return true;
    }
    // One tile at a time, whose points are scaled while they are in the nearest cache.
    const Target unscaled{work + table_size(tiles.size()), point_stride(1, filters_.depth())};
    std::array<const float*, kMostPoints> pixels, points;
    const Rows rows = rows_of(unscaled, {points_, filters_.depth()}, points.data());
    bool are_regular = true;
    for (int64_t tile = 0; tile < tiles.size(); ++tile) {
      for_each_piece(unscaled, [&](const float** starts, float* output) {
        for (int64_t i = 0; i < points_; ++i) pixels[i] = starts[i * tiles.size() + tile];
        kernels().winograd_inputs(form_, {pixels.data(), 1, points_, channels_}, {output},
                                  unscaled.stride);
      });
      are_regular &= filters_.scaled()->scale(rows, frame.data(weights_index()),
                                              transformed.at(0, tile * row_stride_));
    }
    return are_regular;
  }

  /// The products and the output transform. False if a result is not finite.
  bool finish(const Frame& frame, Source transformed, Interval tiles, int64_t block,
              const Destination& destination, float* work) const {
    const int64_t columns = filters_.filters_in(block);
    const int64_t width = round_up(columns, kLineFloats);
    const Target products{work + table_size(tiles.size()), point_stride(tiles.size(), width)};
    Rows rows = rows_of({transformed.data, row_stride_}, {tiles.size(), filters_.depth()},
                        reinterpret_cast<const float**>(work));
    for (int64_t point = 0; point < points_; ++point, rows.offset += transformed.stride) {
      filters_.multiply(rows, frame.data(weights_index()), block, point,
                        {products.at(point, 0).data, width});
    }

    bool is_finite = true;
    const int64_t image_width = tiles_.image_width();
    int64_t waiting = 0;
    tiles_.for_each(tiles, [&](int64_t index, const WinogradTiles::Place& place) {
      const Extent extent = place.extent;
      Destination here = destination.at(place.pixel, block * kColumnBlock);
      // From here on, it has only every so many pixels of every so many rows.
      here.output.stride *= tiles_.dilation();
      here.residual.stride *= tiles_.dilation();
      is_finite &= kernels().winograd_outputs(
          form_, {products.at(0, index * width), columns, extent, image_width, here.bias,
                  here.addend(), here.bounds(), here.output});
      // The rest of the epilogue waits for a few tiles, whose rows are worth a call.
      waiting += extent.columns;
      const bool ends_run = index + 1 == tiles.size() || tiles_.dilation() > 1 ||
                            place.x + extent.columns == image_width;
      if (!ends_run && waiting * columns < kFinishedFloats) return;
      for (int64_t i = 0; i < extent.rows; ++i) {
        here.at(i * image_width + extent.columns - waiting, 0)
            .finish(kernels(), {waiting, columns});
      }
      waiting = 0;
    });
    return is_finite;
  }

 private:
  const Kernels& kernels() const { return *hardware_.kernels; }
  int64_t table_size(int64_t tiles) const {
    return round_up(tiles_.table_bytes(tiles) / kFloatBytes, kLineFloats);
  }
  int64_t prologue_size(int64_t tiles) const {
    return prologue_ ? prologue_->scratch_bytes(tiles_.most_pixels(tiles)) / kFloatBytes : 0;
  }

  Hardware hardware_;
  WinogradForm form_;
  int64_t points_;
  int64_t channels_;
  WinogradFilters filters_;
  int64_t row_stride_;
  WinogradTiles tiles_;
  std::optional<Prologue> prologue_;
};

/// How the stages are shared out.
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
      if (!winograd.transform_inputs(frame, own, inputs, work)) is_spoilt = true;
      for (int64_t block = 0; block < winograd.filters().blocks(); ++block) {
        if (!winograd.finish(frame, inputs, own, block, destination, work)) is_spoilt = true;
      }
    });
  };
  return {convolve, winograd.inputs_size(most) + winograd.work_size(most)};
}

// With few, the threads transform them all into one more operand, and then share out the weights.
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
      return Target{frame.data(winograd.weights_index() + 1) + own.begin * winograd.row_stride(),
                    winograd.inputs_stride(tiles)};
    };
    frame.team.for_each(input_tasks, [&](int64_t task, int thread) {
      const Interval own = even_part(tiles, input_tasks, task);
      if (!winograd.transform_inputs(frame, own, inputs_of(own), frame.scratch(thread)))
        is_spoilt = true;
    });
    frame.team.for_each(winograd.filters().blocks() * tile_blocks, [&](int64_t task, int thread) {
      const Interval own = even_part(tiles, tile_blocks, task % tile_blocks);
      if (!winograd.finish(frame, inputs_of(own), own, task / tile_blocks, destination,
                           frame.scratch(thread))) {
        is_spoilt = true;
      }
    });
  };
  return {convolve, winograd.work_size(ceil_div(tiles, std::min(input_tasks, tile_blocks)))};
}

std::string_view name_of(const std::optional<ScaledForm>& scaled, WinogradForm form) {
  if (!form.is_square)
    return name_for(scaled, "winograd_rows", "paired_winograd_rows", "int16_winograd_rows");
  return form.outputs == 4
             ? name_for(scaled, "winograd_4x4", "paired_winograd_4x4", "int16_winograd_4x4")
             : name_for(scaled, "winograd_2x2", "paired_winograd_2x2", "int16_winograd_2x2");
}

}  // namespace

Operand plan_winograd(const Planning& planning, const ops::Conv& conv, const Layer& layer,
                      WinogradForm form, const std::optional<Prologue>& prologue) {
  StepBuilder& steps = planning.steps;
  const Operand input = planning.with_innermost(layer.input, 1);
  const MergedConvolution merged(conv, layer, input.view);
  const Sliding sliding(merged.input, merged.window, merged.output);
  const Winograd winograd(planning.hardware, sliding, merged.filters, form, prologue);
  const Tensor& filters = layer.weights.weight;
  const DirectConvolution direct(planning, {sliding, sliding.channels}, layer.weights, 1,
                                 /*has_dense_weights=*/false);

  std::vector<Operand> operands = prologue ? prologue->operands() : std::vector{input};
  operands.push_back(winograd.filters().plan(steps, filters));
  // Each block of tiles reads all the weights, which takes four tiles of rows to hide.
  const bool has_many_tiles = winograd.tile_count() >= 4 * kTileRows * steps.threads();
  const Schedule schedule = (has_many_tiles ? by_tiles : by_filters)(planning, winograd);
  if (!has_many_tiles) {
    operands.push_back(
        planning.allocate(View::dense({winograd.inputs_size(winograd.tile_count())})));
  }

  const auto run = [=](const Frame& frame, const Destination& destination) {
    std::atomic<bool> is_spoilt = false;
    schedule.convolve(frame, destination, is_spoilt);
    if (!is_spoilt) return;
    // The transforms turn an infinity into NaNs, and spread those over its whole tile.
    const Tensor packed(element::f32, {direct.multiplier().packing().size()});
    direct.multiplier().packing().run(frame.team, filters.data<float>(), packed.data<float>());
    direct.run(frame, frame.data(0), packed.data<float>(), destination, prologue);
  };
  return LayerOutput(planning, layer, channels_last(input.view.rank()))
      .add_step(name_of(winograd.filters().scaled(), form), operands, run,
                std::max(schedule.scratch_size * kFloatBytes, direct.scratch_bytes(prologue)));
}

}  // namespace ferrule::cpu
