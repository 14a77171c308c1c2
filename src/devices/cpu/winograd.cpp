#include "devices/cpu/winograd.hpp"

#include <algorithm>
#include <cmath>

#include "devices/cpu/convolution.hpp"

namespace ferrule::cpu {
namespace {

// The best on Zen 3 for ResNet-18 and a U-Net, by 3% over 24 tiles or 32 columns.
constexpr int64_t kTileBlock = 6 * kTileRows;
constexpr int64_t kColumnBlock = 64;  // whole panels on every instruction set

int64_t point_count(int64_t m) { return (m + 2) * (m + 2); }

// G (x) G, which takes a filter's nine taps to the points.
std::vector<float> filter_transform(int64_t m) {
  const std::vector<double> points = winograd_points(m);
  std::vector<std::array<double, 3>> g;
  for (const double point : points) {
    double scale = 1;
    for (const double other : points) scale /= other == point ? 1 : point - other;
    g.push_back({scale, scale * point, scale * point * point});
  }
  g.push_back({0, 0, 1});  // infinity
  std::vector<float> coefficients;
  for (const auto& y : g) {
    for (const auto& x : g) {
      for (int tap = 0; tap < 9; ++tap)
        coefficients.push_back(static_cast<float>(y[tap / 3] * x[tap % 3]));
    }
  }
  return coefficients;
}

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
        channels_(sliding.channels),
        filters_(filters),
        image_{sliding.vertical.output_length, sliding.horizontal.output_length},
        tiles_(tiles_of(sliding, m), sliding.channels) {}

  int64_t channels() const { return channels_; }
  int64_t tile_count() const { return tiles_.sliding().pixels(); }
  int64_t column_blocks() const { return ceil_div(filters_, kColumnBlock); }
  /// In floats, as are the sizes below.
  int64_t weights_size() const {
    return point_count(m_) * packed_size(channels_, filters_, kernels());
  }
  /// With a spare line for each point, so that their streams fall into different sets of the cache.
  static int64_t point_stride(int64_t tiles, int64_t width) {
    return round_up(tiles * width, 2 * kLineFloats) + kLineFloats;
  }
  int64_t inputs_stride(int64_t tiles) const { return point_stride(tiles, channels_); }
  int64_t inputs_size(int64_t tiles) const { return point_count(m_) * inputs_stride(tiles); }
  int64_t work_size(int64_t tiles) const {
    return round_up(tiles_.table_bytes(tiles) / kFloatBytes, kLineFloats) +
           point_count(m_) * point_stride(tiles, kColumnBlock);
  }

  /// The weights become [column block][point], each a matrix in panels, to be read front to back.
  void transform_weights(const Tensor& filters, float* transformed, Team& team) const {
    const Packer packer(view_of(filters).transposed({1, 2, 3, 0}), kernels());
    const Tensor packed(element::f32, {packer.packed_size()});
    auto* taps = packed.data<float>();
    const std::vector<float> coefficients = filter_transform(m_);
    std::vector<const float*> table(point_count(m_));
    const Rows points = rows_of({coefficients.data(), 9}, {point_count(m_), 9}, table.data());

    team.for_each(packer.panel_count(), [&](int64_t panel, int /*thread*/) {
      packer.pack(filters.data<float>(), taps, {panel, panel + 1});
      const int64_t column = panel * kernels().panel_width;
      const int64_t width =
          std::min(kernels().panel_width, round_up(filters_ - column, kernels().lanes));
      const int64_t block = column / kColumnBlock;
      float* first_point = transformed + block_offset(block) + column % kColumnBlock * channels_;
      for (int64_t channel = 0; channel < channels_; ++channel) {
        const float* nine = packer.panels(taps).at(column) + channel * 9 * width;
        kernels().multiply_panel({.rows = points,
                                  .panel = nine,
                                  .columns = width,
                                  .output = {first_point + channel * width, matrix_size(block)},
                                  .upcoming = nine});
      }
    });
  }

  /// `transformed` is the place of the first of `tiles`, with its stride from point to point.
  void transform_inputs(const float* input, Interval tiles, Target transformed, float* work) const {
    kernels().winograd_inputs(m_, tiles_.rows(input, tiles, reinterpret_cast<const float**>(work)),
                              {transformed.data, channels_}, transformed.stride);
  }

  /// The products and the output transform. False if a result is not finite.
  bool finish(Source transformed, const float* weights, Interval tiles, int64_t block,
              const Destination& destination, float* work) const {
    const int64_t columns = columns_in(block);
    const Target products{
        work + round_up(tiles_.table_bytes(tiles.size()) / kFloatBytes, kLineFloats),
        point_stride(tiles.size(), kColumnBlock)};
    for (int64_t point = 0; point < point_count(m_); ++point) {
      const Rows rows = rows_of({transformed.at(point, 0).data, channels_},
                                {tiles.size(), channels_}, reinterpret_cast<const float**>(work));
      multiply(hardware_, rows,
               {weights + block_offset(block) + point * matrix_size(block), channels_, columns},
               {0, columns}, {{products.at(point, 0).data, kColumnBlock}});
    }

    bool is_finite = true;
    const Sliding& grid = tiles_.sliding();
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const auto [row, tile_x] = std::div(tile, grid.horizontal.output_length);
      const auto [image, tile_y] = std::div(row, grid.vertical.output_length);
      const int64_t y = tile_y * m_, x = tile_x * m_;
      const Extent extent{std::min(m_, image_.rows - y), std::min(m_, image_.columns - x)};
      const Destination here =
          destination.at((image * image_.rows + y) * image_.columns + x, block * kColumnBlock);
      is_finite &= kernels().winograd_outputs(
          m_, {products.at(0, (tile - tiles.begin) * kColumnBlock), columns, extent, image_.columns,
               here.bias, here.addend().data, here.bounds(), here.output});
      for (int64_t i = 0; i < extent.rows; ++i) {
        here.at(i * image_.columns, 0).finish(kernels(), {extent.columns, columns});
      }
    }
    return is_finite;
  }

 private:
  const Kernels& kernels() const { return *hardware_.kernels; }
  int64_t columns_in(int64_t block) const {
    return std::min(kColumnBlock, filters_ - block * kColumnBlock);
  }
  int64_t matrix_size(int64_t block) const {
    return packed_size(channels_, columns_in(block), kernels());
  }
  int64_t block_offset(int64_t block) const {
    return block * point_count(m_) * channels_ * kColumnBlock;
  }

  Hardware hardware_;
  int64_t m_;
  int64_t channels_;
  int64_t filters_;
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
      winograd.transform_inputs(frame.data(0), own, inputs, work);
      for (int64_t block = 0; block < winograd.column_blocks(); ++block) {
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
      std::clamp(ceil_div(planning.steps.threads(), winograd.column_blocks()),
                 ceil_div(tiles, 2 * kTileBlock), ceil_div(tiles, kTileRows));
  const auto convolve = [=](const Frame& frame, const Destination& destination,
                            std::atomic<bool>& is_spoilt) {
    const auto inputs_of = [&](Interval own) {
      return Target{frame.data(2) + own.begin * winograd.channels(), winograd.inputs_stride(tiles)};
    };
    frame.team.for_each(input_tasks, [&](int64_t task, int thread) {
      const Interval own = even_part(tiles, input_tasks, task);
      winograd.transform_inputs(frame.data(0), own, inputs_of(own), frame.scratch(thread));
    });
    frame.team.for_each(winograd.column_blocks() * tile_blocks, [&](int64_t task, int thread) {
      const Interval own = even_part(tiles, tile_blocks, task % tile_blocks);
      if (!winograd.finish(inputs_of(own), frame.data(1), own, task / tile_blocks, destination,
                           frame.scratch(thread))) {
        is_spoilt = true;
      }
    });
  };
  return {convolve, winograd.work_size(ceil_div(tiles, std::min(input_tasks, tile_blocks)))};
}

}  // namespace

std::optional<int64_t> choose_winograd(const Planning& planning, const ops::Conv& conv,
                                       const Layer& layer) {
  const auto is_plain_3 = [](const ops::WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const auto& axes = conv.window.axes;
  if (conv.groups != 1 || axes.size() != 2 || !std::ranges::all_of(axes, is_plain_3))
    return std::nullopt;

  const Hardware& hardware = planning.hardware;
  const Shape& shape = layer.output_shape;
  const int64_t lanes = hardware.kernels->lanes, channels = layer.input.shape()[1],
                filters = shape[1];
  if (channels < 16) return std::nullopt;
  const int64_t pairs = channels * round_up(filters, lanes);
  // Memory gives each of up to eight cores some 1.5 floats a cycle, while it computes.
  const int64_t sharing = ceil_div(planning.steps.threads(), 8);
  const auto cycles = [&](int64_t rows, int64_t taps) {
    return std::max(hardware.cycles_to_multiply_add(rows * taps * pairs),
                    taps * pairs * sharing * 2 / 3);
  };

  std::optional<int64_t> best;
  int64_t least =
      cycles(shape[0] * shape[2] * shape[3], 9) * 9 / 10;  // a near tie is not worth the memory
  for (const int64_t m : {2, 4}) {
    const int64_t tiles = shape[0] * ceil_div(shape[2], m) * ceil_div(shape[3], m);
    // Four cycles to transform each vector of each point, in or out.
    const int64_t transforms =
        4 * tiles * point_count(m) * (ceil_div(channels, lanes) + ceil_div(filters, lanes));
    if (const int64_t total = cycles(tiles, point_count(m)) + transforms; total < least) {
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
  const Operand weights = steps.prepared(
      filters, {"winograd", {m}}, View::dense({winograd.weights_size()}), [&](void* memory) {
        winograd.transform_weights(filters, static_cast<float*>(memory), steps.team());
      });
  const DirectConvolution direct(planning, {sliding, sliding.channels}, layer.weights, 1,
                                 /*has_dense_weights=*/false);

  std::vector<Operand> operands{input, weights};
  const bool has_many_tiles = winograd.tile_count() >= kTileBlock * steps.threads();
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
      .add_step(m == 4 ? "winograd_4x4" : "winograd_2x2", operands, run,
                std::max(schedule.scratch_size * kFloatBytes, direct.scratch_bytes()));
}

}  // namespace ferrule::cpu
