// The steps on codes that are no sums: maps, max pools and dynamic quantisation.
#include "devices/cpu/quantized/quantized.hpp"

#include <cmath>

#include "devices/cpu/convolution/convolution.hpp"
#include "devices/cpu/steps/mixed_types.hpp"

namespace ferrule::cpu {
namespace {

// Reals that are read twice, or between two kernels, stay in the first level of cache.
constexpr int64_t kCachedReals = 2048;

Operand plan_code_max_pool(const Planning& planning, const ops::Window& window,
                           const NodeTask& node) {
  constexpr int64_t most_pixels = 64;  // of one table
  const Shape shape = node.output_shape();
  const Operand input = planning.with_innermost(node.inputs[0], 1);
  Operand output =
      planning.steps.allocate(element::u8, View::dense(shape, channels_last(shape.size())));
  const Sliding sliding(input.view, window.resolve(input.shape()), shape);
  const int64_t pixels = sliding.pixels(), taps = sliding.taps(), channels = sliding.channels;
  const int64_t tasks = planning.tasks_for(pixels * taps * (1 + ceil_div(channels, kCacheLine)));

  const auto run = [=, kernels = planning.hardware.kernels,
                    least = std::vector<uint8_t>(channels)](const Frame& frame) {
    frame.team.for_each(tasks, [&](int64_t task, int thread) {
      auto* const table = frame.scratch<const uint8_t*>(thread);
      const Interval share = even_part(pixels, tasks, task);
      for (int64_t first = share.begin; first < share.end; first += most_pixels) {
        const Interval part{first, std::min(first + most_pixels, share.end)};
        point_at_patches<uint8_t>(sliding, frame.data<uint8_t>(0), least.data(), part, table);
        kernels->codes().maximize({table, part.size(), taps, channels},
                                  frame.data<uint8_t>(1) + first * channels);
      }
    });
  };
  planning.steps.add_step("int8_pool", {input, output}, run,
                          std::min(most_pixels, pixels) * taps * int64_t{sizeof(uint8_t*)});
  return output;
}

}  // namespace

DynamicQuantizer::DynamicQuantizer(const Planning& planning, const Operand& reals)
    : kernels_(planning.hardware.kernels),
      size_(reals.view.size()),
      tasks_(planning.tasks_for(Hardware::cycles_to_stream(size_))),
      operands_{reals, planning.steps.allocate(element::u8, reals.view), planning.allocate({}),
                planning.steps.allocate(element::u8, {}),
                planning.allocate(View::dense({2, tasks_}))} {}

void DynamicQuantizer::run(const Frame& frame, size_t first) const {
  const float* const reals = frame.data(first + kReals);
  float* const extremes = frame.data(first + kExtremes);
  const auto share_of = [&](int64_t task) { return even_part(size_, tasks_, task, kCacheLine); };
  const auto extreme = [&](Fold kind, const float* numbers, int64_t count) {
    float result = 0;
    kernels_->fold_rows({kind, {numbers, 0}, {1, count}, nullptr, &result});
    return result;
  };
  frame.team.for_each(tasks_, [&](int64_t task, int /*thread*/) {
    const Interval share = share_of(task);
    float least = 0, greatest = 0;
    for (int64_t i = share.begin; i < share.end; i += kCachedReals) {
      const int64_t count = std::min(kCachedReals, share.end - i);
      least = std::min(least, extreme(Fold::min, reals + i, count));
      const float high = extreme(Fold::max, reals + i, count);
      greatest = std::isnan(high) ? high : std::max(greatest, high);
    }
    extremes[task] = least;
    extremes[tasks_ + task] = greatest;
  });

  const Rounding rounding{ops::Coding::spanning(extreme(Fold::min, extremes, tasks_),
                                                extreme(Fold::max, extremes + tasks_, tasks_))};
  *frame.data(first + kScale) = rounding.coding.scale;
  *frame.data<uint8_t>(first + kZeroPoint) = rounding.coding.zero_point;
  frame.team.for_each(tasks_, [&](int64_t task, int /*thread*/) {
    const Interval share = share_of(task);
    kernels_->codes().quantize(reals + share.begin, rounding,
                               frame.data<uint8_t>(first + kCodes) + share.begin, share.size());
  });
}

void DynamicQuantizer::add_step(StepBuilder& steps) const {
  steps.add_step("int8_dynamic", operands_, [*this](const Frame& frame) { run(frame, 0); });
}

Operand plan_code_table(const Planning& planning, const CodeTable& table, const Operand& input) {
  const auto look_up = [kernels = &planning.hardware.kernels->codes(), table](
                           const ops::Arguments& inputs, void* output, int64_t count) {
    kernels->look_up(static_cast<const uint8_t*>(inputs[0]), table.results,
                     static_cast<uint8_t*>(output), count);
  };
  return plan_map(planning, "int8_table", {look_up}, {&input, 1}, table.type, input.shape());
}

Operand plan_code_map(const Planning& planning, const CodeMap& map, std::span<const Operand> inputs,
                      const Shape& shape) {
  const std::array are_codes{inputs.front().type == element::u8, inputs.back().type == element::u8};
  const auto run = [=, kernels = planning.hardware.kernels](const ops::Arguments& arguments,
                                                            void* output, int64_t size) {
    alignas(kCacheLine) std::array<std::array<float, kCachedReals>, 2> buffers;
    for (int64_t first = 0; first < size; first += kCachedReals) {
      const int64_t count = std::min(kCachedReals, size - first);
      float* const results = map.rounding ? buffers[0].data() : static_cast<float*>(output) + first;
      const auto reals_of = [&](size_t i, float* place) -> const float* {
        if (!are_codes[i]) return static_cast<const float*>(arguments[i]) + first;
        kernels->codes().dequantize(static_cast<const uint8_t*>(arguments[i]) + first,
                                    map.codings[i], place, count);
        return place;
      };
      const float* reals = reals_of(0, results);
      if (map.op) {
        kernels->binary(*map.op, {reals, 0}, {reals_of(1, buffers[1].data()), 0}, {results, 0},
                        {1, count});
        reals = results;
      }
      if (map.rounding) {
        kernels->codes().quantize(reals, *map.rounding, static_cast<uint8_t*>(output) + first,
                                  count);
      }
    }
  };
  return plan_map(planning, "int8_map", {run}, inputs, map.rounding ? element::u8 : element::f32,
                  shape);
}

std::vector<Operand> plan_quantized(const Planning& planning, const NodeTask& node) {
  if (const auto* layer = node.op.as<IntegerLayer>()) {
    return {plan_integer_layer(planning, *layer, node)};
  }
  if (const auto* map = node.op.as<CodeMap>()) {
    return {plan_code_map(planning, *map, node.inputs, node.output_shape())};
  }
  if (const auto* table = node.op.as<CodeTable>()) {
    return {plan_code_table(planning, *table, node.inputs[0])};
  }
  if (const auto* pool = node.op.as<CodeMaxPool>()) {
    return {plan_code_max_pool(planning, pool->window, node)};
  }
  if (!node.op.is<ops::DynamicQuantize>()) return {};
  const Operand& input = node.inputs[0];
  const DynamicQuantizer quantizer(planning, planning.steps.in_order(input, input.view.order()));
  quantizer.add_step(planning.steps);
  return {quantizer.codes(), quantizer.scale(), quantizer.zero_point()};
}

}  // namespace ferrule::cpu
