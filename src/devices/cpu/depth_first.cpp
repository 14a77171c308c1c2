#include "devices/cpu/depth_first.hpp"

#include <algorithm>
#include <numeric>

#include "devices/cpu/convolution.hpp"

namespace ferrule::cpu {
namespace {

// Eight tiles for each pass over the weights.
constexpr int64_t kLeastPixels = 8 * kTileRows;

/// How many bands of rows to cut each image into, if any number is worth it. Neighbouring bands
/// both compute the rows that their windows share.
std::optional<int64_t> choose_bands(const Planning& planning, const Sliding& wide) {
  const int64_t threads = planning.steps.threads();
  const Sliding::Axis& vertical = wide.vertical;
  const int64_t floats =
      wide.images * vertical.input_length * wide.horizontal.input_length * wide.channels;
  if (floats * kFloatBytes / threads < planning.hardware.level2_bytes / 2) return std::nullopt;

  const int64_t shared_rows =
      std::max<int64_t>(vertical.window.extent() - vertical.window.stride, 0);
  const auto wastes_at_most = [&](int64_t one_in, int64_t bands) {
    return (bands - 1) * shared_rows * one_in <= vertical.input_length &&
           bands <= vertical.output_length;
  };
  int64_t bands = threads / std::gcd(threads, wide.images);
  // A block gains about a fifth, so it can waste an eighth. Cheaper cuts let the threads even out.
  if (!wastes_at_most(8, bands)) return std::nullopt;
  while (threads > 1 && bands * wide.images < 4 * threads && wastes_at_most(32, 2 * bands))
    bands *= 2;
  return bands;
}

Operand bias_or_zeros(const Planning& planning, const Layer& layer) {
  const int64_t channels = layer.output_shape[1];
  return layer.bias
             ? *layer.bias
             : planning.steps.constant(make_tensor({channels}, std::vector<float>(channels)));
}

class Pipeline {
 public:
  enum Operands : uint8_t {
    kInput,
    kWidening,
    kWideningBias,
    kDepthwise,
    kDepthwiseBias,
    kNarrowing
  };

  Pipeline(const Hardware& hardware, std::span<const Stage> stages, DirectConvolution widening,
           std::optional<Multiplier> narrowing, const Sliding& wide, int64_t bands)
      : hardware_(hardware),
        widening_(std::move(widening)),
        widening_epilogue_(stages[0].layer.epilogue),
        narrowing_(std::move(narrowing)),
        wide_(wide),
        depthwise_epilogue_(stages[1].layer.epilogue),
        narrow_channels_(stages.size() > 2 ? stages[2].layer.output_shape[1] : 0),
        bands_(bands),
        chunk_rows_(ceil_div(kLeastPixels, wide.horizontal.output_length)),
        ring_rows_((chunk_rows_ - 1) * wide.vertical.window.stride +
                   wide.vertical.window.extent()) {}

  int64_t scratch_bytes() const {
    const int64_t tables =
        widening_.scratch_bytes(ring_rows_ * wide_.horizontal.input_length) + scaled_bytes() +
        (chunk_rows_ * wide_.horizontal.output_length + ring_rows_) * int64_t{sizeof(float*)};
    return (ring_size() + chunk_size()) * kFloatBytes + tables;
  }

  void run(const Frame& frame, const Destination& destination) const {
    frame.team.for_each(wide_.images * bands_, [&](int64_t task, int thread) {
      run_band(frame, destination, task / bands_,
               even_part(wide_.vertical.output_length, bands_, task % bands_),
               frame.scratch(thread));
    });
  }

 private:
  int64_t scaled_bytes() const {
    return narrowing_ ? narrowing_->scratch_bytes(chunk_rows_ * wide_.horizontal.output_length) : 0;
  }
  int64_t wide_row_size() const { return wide_.horizontal.input_length * wide_.channels; }
  int64_t ring_size() const { return round_up(ring_rows_ * wide_row_size(), kLineFloats); }
  int64_t chunk_size() const {
    return round_up(chunk_rows_ * wide_.horizontal.output_length * wide_.channels, kLineFloats);
  }

  void run_band(const Frame& frame, const Destination& destination, int64_t image, Interval band,
                float* scratch) const {
    const auto& [images, planes, channels, vertical, horizontal] = wide_;
    const auto wide_row = [&](int64_t y) { return scratch + y % ring_rows_ * wide_row_size(); };
    const Destination chunk{
        {scratch + ring_size(), channels}, frame.data(kDepthwiseBias), {}, depthwise_epilogue_};
    float* const spare = chunk.output.data + chunk_size();
    auto* const table = reinterpret_cast<const float**>(spare + scaled_bytes() / kFloatBytes);

    int64_t widened = 0;  // the rows before this one are in the ring, or are not needed
    for (int64_t first = band.begin; first < band.end; first += chunk_rows_) {
      const Interval rows{first, std::min(first + chunk_rows_, band.end)};
      const int64_t needed =
          std::min(position_of(vertical.window, rows.end - 1, vertical.window.size - 1) + 1,
                   vertical.input_length);
      widened = std::max(widened, position_of(vertical.window, first, 0));
      while (widened < needed) {
        const int64_t count = std::min(needed - widened, ring_rows_ - widened % ring_rows_);
        const int64_t pixel = (image * vertical.input_length + widened) * horizontal.input_length;
        widening_.run_pixels(
            frame.data(kInput), frame.data(kWidening),
            {pixel, pixel + count * horizontal.input_length},
            {{wide_row(widened), channels}, frame.data(kWideningBias), {}, widening_epilogue_},
            spare);
        widened += count;
      }

      const Destination result =
          destination.at((image * vertical.output_length + first) * horizontal.output_length, 0);
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        const Interval taps = vertical.taps_inside(y);
        for (int64_t i = 0; i < taps.size(); ++i)
          table[i] = wide_row(position_of(vertical.window, y, taps.begin + i));
        convolve_depthwise(
            *hardware_.kernels,
            {table,
             taps.size(),
             horizontal.input_length,
             channels,
             horizontal.window,
             {horizontal.output_length, channels}},
            frame.data(kDepthwise), /*group_size=*/1, taps.begin,
            (narrow_channels_ > 0 ? chunk : result).at((y - first) * horizontal.output_length, 0));
      }
      if (narrowing_) {
        const float* packed = frame.data(kNarrowing);
        const Rows pixels =
            rows_of(chunk.output, {rows.size() * horizontal.output_length, channels}, table);
        narrowing_->multiply(narrowing_->prepare(pixels, packed, spare), packed,
                             {0, narrow_channels_}, result);
      }
    }
  }

  Hardware hardware_;
  DirectConvolution widening_;
  Epilogue widening_epilogue_;
  std::optional<Multiplier> narrowing_;
  Sliding wide_;  // the depthwise window, over the wide tensor
  Epilogue depthwise_epilogue_;
  int64_t narrow_channels_;  // none if the block ends with the depthwise layer
  int64_t bands_;
  int64_t chunk_rows_;  // of the depthwise output, at a time
  int64_t ring_rows_;   // of the wide tensor, under those
};

}  // namespace

std::optional<Operand> plan_depth_first(const Planning& planning, std::span<const Stage> stages) {
  const Layer& first = stages[0].layer;
  const Layer& middle = stages[1].layer;
  const Sliding wide(View::dense(first.output_shape),
                     stages[1].conv.window.resolve(first.output_shape), middle.output_shape);
  const std::optional<int64_t> bands = choose_bands(planning, wide);
  if (!bands) return std::nullopt;

  auto [input, widening] = prepare_direct_convolution(planning, stages[0].conv, first);
  std::vector<Operand> operands{input, widening.multiplier().plan(planning),
                                bias_or_zeros(planning, first), depthwise_weights(planning, middle),
                                bias_or_zeros(planning, middle)};
  std::optional<Multiplier> narrowing;
  if (stages.size() > 2) {
    const Layer& last = stages[2].layer;
    narrowing = multiplier_for_filters(planning, last.weights, 1, last.has_dense_weights);
    operands.push_back(narrowing->plan(planning));
  }
  const Pipeline pipeline(planning.hardware, stages, std::move(widening), std::move(narrowing),
                          wide, *bands);
  const auto run = [pipeline](const Frame& frame, const Destination& destination) {
    pipeline.run(frame, destination);
  };
  Layer whole = stages.back().layer;
  for (const Stage& stage : stages.first(stages.size() - 1)) whole.flops += stage.layer.flops;
  return LayerOutput(planning, whole, channels_last(4))
      .add_step("depth_first", operands, run, pipeline.scratch_bytes());
}

}  // namespace ferrule::cpu
