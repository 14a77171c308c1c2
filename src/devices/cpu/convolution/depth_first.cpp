#include "devices/cpu/convolution/depth_first.hpp"

#include <algorithm>

#include "devices/cpu/convolution/block_partition.hpp"
#include "devices/cpu/convolution/convolution.hpp"

namespace ferrule::cpu {
namespace {

// Pixels for each pass over a layer's weights: enough to hide their fetching, and few enough to
// stay in the first level of cache.
constexpr int64_t kLeastPixels = 48;
constexpr int64_t kMostPixels = 120;

const ops::Conv& conv_of(const Stage& stage) {
  return stage.member->op.as<Fused<ops::Conv>>()->main;
}

WindowLayer window_over(const Planning& planning, const Stages& stages, const View& input) {
  return {planning, stages.window->member->op, stages.window->layer, input};
}

// Pixels whose stride is a multiple of many lines would fall into a few sets of the cache.
int64_t pitch_for(int64_t channels) {
  const int64_t lines = ceil_div(channels, kLineFloats);
  return (lines % 4 == 0 ? lines + 1 : lines) * kLineFloats;
}

/// The dense stage writes rows of the wide tensor into a ring. The window stage slides over those
/// to fill a chunk of rows, which the pointwise stage multiplies.
class Pipeline {
 public:
  Pipeline(const Planning& planning, const Stages& stages)
      : kernels_(planning.hardware.kernels),
        grain_(kernels_->panel_width),
        window_(window_over(planning, stages, stages.window->layer.input.view)) {
    if (stages.dense != nullptr) {
      auto [input, dense] =
          prepare_direct_convolution(planning, conv_of(*stages.dense), stages.dense->layer);
      input_ = add(input);
      dense_.emplace(std::move(dense));
      dense_parts_ = add_parts(dense_->plan_weights(planning), stages.dense->layer);
      grain_ = dense_->multiplier().panel_width();
    } else {
      const Operand input = planning.with_innermost(stages.window->layer.input, 1);
      input_ = add(input);
      window_ = window_over(planning, stages, input.view);
    }
    window_parts_ =
        add_parts(window_.plan_weights(planning, stages.window->layer), stages.window->layer);
    if (stages.pointwise != nullptr) {
      const Layer& layer = stages.pointwise->layer;
      pointwise_ = multiplier_for_filters(planning, layer.weights, 1, layer.has_dense_weights);
      narrow_channels_ = layer.output_shape[1];
    }
    partition_ = choose_partition(planning, wide(), costs(planning.hardware, stages));
    if (partition_.slices > 1) pointwise_.reset();
    if (pointwise_) pointwise_weights_ = add(pointwise_->plan(planning));
    if (stages.gives_means) {
      const Shape shape{wide().images, wide().channels, partition_.bands, 1};
      means_ = add(planning.allocate(View::dense(shape, channels_last(4))));
    }
    lay_out_scratch(planning, stages);
  }

  const std::vector<Operand>& operands() const { return operands_; }
  bool includes_pointwise() const { return pointwise_.has_value(); }
  /// What each band adds to the means.
  const Operand& partial_means() const { return operands_[means_]; }
  int64_t scratch_bytes() const {
    return (ring_size_ + chunk_size_ + 2 * pitch_) * kFloatBytes + work_bytes_;
  }

  void run(const Frame& frame, const Destination& destination) const {
    const int64_t bands = wide().images * partition_.bands;
    frame.team.for_each(bands * partition_.slices, [&](int64_t task, int thread) {
      run_task(frame, destination, task % bands,
               even_part(wide().channels, partition_.slices, task / bands, grain_),
               frame.scratch(thread));
    });
  }

 private:
  /// The position of an operand that there is not, for which a frame gives null.
  static constexpr size_t kAbsent = SIZE_MAX;

  struct Parts {
    size_t weights = kAbsent;
    size_t bias = kAbsent;
    Epilogue epilogue;
  };

  size_t add(const std::optional<Operand>& operand) {
    if (!operand) return kAbsent;
    operands_.push_back(*operand);
    return operands_.size() - 1;
  }
  Parts add_parts(const std::optional<Operand>& weights, const Layer& layer) {
    return {add(weights), add(layer.bias), layer.epilogue};
  }
  const Sliding& wide() const { return window_.sliding(); }

  BlockCosts costs(const Hardware& hardware, const Stages& stages) const {
    const int64_t channels = wide().channels, width = wide().horizontal.output_length;
    BlockCosts costs{.window_row = window_.cycles_for(hardware, width),
                     .panels = ceil_div(channels, grain_)};
    if (dense_) {
      const int64_t depth = stages.dense->layer.weights.view.size() / channels;
      costs.dense_row =
          wide().horizontal.input_length *
          cycles_for_row(hardware, dense_->multiplier().arithmetic(), depth, channels);
      costs.weights += depth * channels;
    }
    if (pointwise_) {
      costs.pointwise_row =
          width * cycles_for_row(hardware, pointwise_->arithmetic(), channels, narrow_channels_);
      costs.weights += channels * narrow_channels_;
    }
    return costs;
  }

  void lay_out_scratch(const Planning& planning, const Stages& stages) {
    const Sliding::Axis vertical = wide().vertical, horizontal = wide().horizontal;
    const int64_t panels = ceil_div(ceil_div(wide().channels, grain_), partition_.slices);
    pitch_ = pitch_for(std::min(panels * grain_, wide().channels));
    const int64_t row_size = horizontal.input_length * pitch_;
    const int64_t stride = vertical.window.stride, extent = vertical.window.extent();
    // On Zen 5, from a sixteenth of the cache to half of it made little difference.
    const int64_t fitting_rows =
        planning.hardware.level2_bytes / 4 / kFloatBytes / std::max<int64_t>(row_size, 1);
    chunk_rows_ = std::min(std::max((fitting_rows - extent) / stride + 1,
                                    ceil_div(kLeastPixels, horizontal.output_length)),
                           ceil_div(vertical.output_length, partition_.bands));
    work_bytes_ = window_.scratch_bytes();
    if (dense_) {
      ring_rows_ = (chunk_rows_ - 1) * stride + extent;
      ring_size_ = ring_rows_ * row_size;
      window_ = window_over(planning, stages,
                            {stages.dense->layer.output_shape, {0, 1, row_size, pitch_}});
      work_bytes_ = std::max(work_bytes_, dense_->scratch_bytes(kMostPixels));
    }
    if (pointwise_) {
      chunk_size_ = chunk_rows_ * horizontal.output_length * pitch_;
      work_bytes_ = std::max(work_bytes_, pointwise_->scratch_bytes(kMostPixels) +
                                              kMostPixels * int64_t{sizeof(float*)});
    }
  }

  static void for_each_pass(int64_t pixels, auto body) {
    const int64_t passes = ceil_div(pixels, kMostPixels);
    for (int64_t pass = 0; pass < passes; ++pass) body(even_part(pixels, passes, pass));
  }

  // `ring` is at the first of `rows`, and at channel 0.
  void widen(const Frame& frame, int64_t image, Interval rows, Interval channels, Target ring,
             float* work) const {
    const int64_t width = wide().horizontal.input_length;
    const int64_t first = (image * wide().vertical.input_length + rows.begin) * width;
    const Destination destination{
        ring, frame.data(dense_parts_.bias), {}, dense_parts_.epilogue, /*is_cached=*/true};
    for_each_pass(rows.size() * width, [&](Interval own) {
      dense_->run_block(frame.data(input_), frame.data(dense_parts_.weights),
                        {first + own.begin, first + own.end}, channels,
                        destination.at(own.begin, 0), work);
    });
  }

  void narrow(const float* weights, Target chunk, int64_t pixels, const Destination& destination,
              float* work) const {
    auto* table = reinterpret_cast<const float**>(work + pointwise_->scratch_bytes(kMostPixels) /
                                                             kFloatBytes);
    for_each_pass(pixels, [&](Interval own) {
      const Rows rows = rows_of(chunk.at(own.begin, 0), {own.size(), wide().channels}, table);
      pointwise_->multiply(pointwise_->prepare(rows, weights, work), weights, {0, narrow_channels_},
                           destination.at(own.begin, 0));
    });
  }

  // Bands are numbered through all the images.
  void run_task(const Frame& frame, const Destination& destination, int64_t band, Interval channels,
                float* scratch) const {
    const Sliding::Axis& vertical = wide().vertical;
    const int64_t image = band / partition_.bands, width = wide().horizontal.output_length;
    const Interval own =
        even_part(vertical.output_length, partition_.bands, band % partition_.bands);
    const Destination chunk{
        {scratch + ring_size_, pitch_}, frame.data(window_parts_.bias), {}, window_parts_.epilogue};
    // Summed chunk by chunk, so that rounding does not grow with the image.
    const Target totals{chunk.output.data + chunk_size_, pitch_}, chunk_totals = totals.at(1, 0);
    float* const work = totals.at(2, 0).data;
    float* const means = frame.data(means_);
    const Extent one_row{1, channels.size()};
    if (means != nullptr) std::fill_n(totals.data, channels.size(), 0.0F);

    const int64_t top = std::max<int64_t>(position_of(vertical.window, own.begin, 0), 0);
    const WindowLayer::Input input =
        dense_ ? WindowLayer::Input{scratch, top * vertical.input_stride, ring_size_}
               : WindowLayer::Input{frame.data(input_) + channels.begin};
    int64_t widened = top;  // the rows before this one are in the ring, or are not needed
    for (int64_t first = own.begin; first < own.end; first += chunk_rows_) {
      const Interval rows{first, std::min(first + chunk_rows_, own.end)};
      const int64_t needed =
          std::min(position_of(vertical.window, rows.end - 1, vertical.window.size - 1) + 1,
                   vertical.input_length);
      widened = std::max(widened, position_of(vertical.window, first, 0));
      while (dense_ && widened < needed) {
        const int64_t slot = (widened - top) % ring_rows_;
        const int64_t count = std::min(needed - widened, ring_rows_ - slot);
        widen(frame, image, {widened, widened + count}, channels,
              {scratch + slot * vertical.input_stride - channels.begin, pitch_}, work);
        widened += count;
      }

      const Destination result =
          destination.at((image * vertical.output_length + first) * width, channels.begin);
      if (means != nullptr) std::fill_n(chunk_totals.data, channels.size(), 0.0F);
      window_.run({image, rows, {0, width}, channels}, input, frame.data(window_parts_.weights),
                  pointwise_ ? chunk : result, work,
                  means != nullptr ? chunk_totals.data : nullptr);
      if (means != nullptr) {
        kernels_->binary({ops::Binary::Kind::add}, totals, chunk_totals, totals, one_row);
      }
      if (pointwise_) {
        narrow(frame.data(pointwise_weights_), chunk.output, rows.size() * width, result, work);
      }
    }
    if (means == nullptr) return;
    const float share = 1 / static_cast<float>(vertical.output_length * width);
    kernels_->binary({ops::Binary::Kind::multiply}, totals, {&share, 0, /*repeats=*/true},
                     Target{means, wide().channels}.at(band, channels.begin), one_row);
  }

  const Kernels* kernels_;
  int64_t grain_;  // of the slices
  std::optional<DirectConvolution> dense_;
  WindowLayer window_;
  std::optional<Multiplier> pointwise_;
  int64_t narrow_channels_ = 0;
  BlockPartition partition_;

  std::vector<Operand> operands_;
  size_t input_ = kAbsent;
  Parts dense_parts_;
  Parts window_parts_;
  size_t pointwise_weights_ = kAbsent;
  size_t means_ = kAbsent;

  int64_t pitch_ = 0;  // from pixel to pixel, in the ring and the chunk
  int64_t chunk_rows_ = 0;
  int64_t ring_rows_ = 0;
  int64_t ring_size_ = 0;
  int64_t chunk_size_ = 0;
  int64_t work_bytes_ = 0;
};

}  // namespace

bool has_tasks_for_depth_first(const Planning& planning, const Layer& window) {
  constexpr int64_t least_rows = 4;  // with fewer, a band is mostly rows that it shares
  const Shape& shape = window.output_shape;
  const int64_t tasks = shape[0] * ceil_div(shape[1], planning.hardware.kernels->panel_width) *
                        std::max<int64_t>(shape[2] / least_rows, 1);
  return tasks >= planning.steps.threads();
}

BlockResults plan_depth_first(const Planning& planning, Stages stages) {
  const Pipeline pipeline(planning, stages);
  if (!pipeline.includes_pointwise()) stages.pointwise = nullptr;
  Layer whole = (stages.pointwise != nullptr ? stages.pointwise : stages.window)->layer;
  whole.flops = 0;
  for (const Stage* stage : {stages.dense, stages.window, stages.pointwise}) {
    if (stage != nullptr) whole.flops += stage->layer.flops;
  }
  const auto run = [pipeline](const Frame& frame, const Destination& destination) {
    pipeline.run(frame, destination);
  };
  std::vector<Operand> outputs{
      LayerOutput(planning, whole, channels_last(4))
          .add_step("depth_first", pipeline.operands(), run, pipeline.scratch_bytes())};
  if (stages.gives_means) {
    const Operand& parts = pipeline.partial_means();
    outputs.push_back(parts.shape()[2] == 1 ? parts
                                            : plan_sum(planning, parts, {2}, /*averages=*/false));
  }
  return {std::move(outputs), pipeline.includes_pointwise()};
}

}  // namespace ferrule::cpu
