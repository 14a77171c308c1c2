// A camera's or a decoder's pixels become the planes that a first layer reads, in one pass. Apart,
// each operator would loop over runs of three elements.
#include "devices/cpu/convolution/pixels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/tensor_access.hpp"
#include "devices/cpu/convolution/sliding.hpp"
#include "devices/cpu/kernels/images.hpp"
#include "ops/convolution.hpp"
#include "ops/formula.hpp"
#include "ops/indexing.hpp"
#include "ops/views.hpp"

namespace ferrule::cpu {
namespace {

/// The input is u8 or f32, with its channels on axis 1. The result has a channel for each recipe.
struct Pixels {
  static constexpr std::string_view name = "Pixels";
  std::vector<PlaneRecipe> recipes;

  ValueInfo infer(Inputs inputs) const {
    Dims shape = inputs[0].shape;
    shape[1] = std::ssize(recipes);
    return {element::f32, std::move(shape)};
  }
  bool operator==(const Pixels&) const = default;
};

bool widens_bytes(Value value) {
  return value.is<ops::Cast>() && value.type() == element::f32 &&
         value.input(0).type() == element::u8;
}

/// Walks back from an image. At each point, the image is `source` in `order`, by the recipes.
struct PixelTrail {
  Value source;
  Axes order;
  std::vector<PlaneRecipe> recipes;
  bool computes = false;

  int64_t channel_axis() const { return order[1]; }

  bool has_few_channels(Value value) const {
    const Dim& count = value.shape()[channel_axis()];
    return count.is_constant() && count.value() > 0 && count.value() <= PlaneRecipe::kMostChannels;
  }

  bool step_back() {
    if (const auto* op = source.op<ops::Transpose>()) {
      for (int64_t& axis : order) axis = op->permutation[axis];
      source = source.input(0);
      return true;
    }
    const bool passes = widens_bytes(source) || takes_selection() || takes_arithmetic();
    const bool is_second = passes && source.is<ops::Binary>() && source.input(0).constant();
    if (passes) source = source.input(is_second ? 1 : 0);
    computes |= passes;
    return passes;
  }

  // The node is run on the channels' numbers, which shows what it picks.
  bool takes_selection() {
    const auto* gather = source.op<ops::Gather>();
    const auto* slice = source.op<ops::Slice>();
    const bool selects =
        (gather != nullptr && gather->axis == channel_axis() && source.input(1).rank() == 1) ||
        (slice != nullptr && slice->axes == Axes{channel_axis()});
    if (!selects || !has_few_channels(source.input(0))) return false;
    Values inputs = source.node().inputs;
    if (inputs[0].constant() ||
        !std::all_of(inputs.begin() + 1, inputs.end(), [](Value v) { return bool(v.constant()); }))
      return false;
    Shape shape(source.rank(), 1);
    shape[channel_axis()] = inputs[0].shape()[channel_axis()].value();
    std::vector<int64_t> numbers(shape[channel_axis()]);
    std::iota(numbers.begin(), numbers.end(), 0);
    inputs[0] = source.graph().add_constant(make_tensor(shape, numbers));
    const std::vector<int64_t> picked =
        to_vector<int64_t>(source.graph().add(source.node().op, inputs).constant());
    for (PlaneRecipe& recipe : recipes) recipe.channel = picked[recipe.channel];
    return true;
  }

  bool takes_arithmetic() {
    using enum ops::Binary::Kind;
    const auto* op = source.op<ops::Binary>();
    if (op == nullptr || source.type() != element::f32) return false;
    const bool commutes = op->kind == add || op->kind == multiply;
    if (!commutes && op->kind != subtract && op->kind != divide) return false;
    const size_t side = source.input(0).constant() ? 0 : 1;
    const Value terms = source.input(side), data = source.input(1 - side);
    if (!terms.constant() || data.constant() || (side == 0 && !commutes) ||
        data.shape() != source.shape())
      return false;
    const int64_t own_axis = channel_axis() - (source.rank() - terms.rank());
    const int64_t count = own_axis < 0 ? 1 : terms.shape()[own_axis].value();
    if (product(terms.shape()) != count) return false;

    const std::vector<float> values = to_vector<float>(terms.constant());
    std::vector<PlaneRecipe> changed = recipes;
    for (PlaneRecipe& recipe : changed) {
      const float value = values[count == 1 ? 0 : recipe.channel];
      if (op->kind == add || op->kind == subtract) {
        recipe.shift += op->kind == add ? value : -value;
      } else {
        recipe.shift = op->kind == multiply ? recipe.shift / value : recipe.shift * value;
        recipe.factor = op->kind == multiply ? recipe.factor * value : recipe.factor / value;
      }
      if (!std::isfinite(recipe.shift) || !std::isnormal(recipe.factor)) return false;
    }
    recipes = changed;
    return true;
  }
};

template <class T>
void add_pixel_step(const Planning& planning, const Pixels& op, const Operand& input,
                    const Operand& planes, bool is_planar) {
  const ImageKernels* kernels = &planning.hardware.kernels->images();
  const int64_t images = input.shape()[0], channels = input.shape()[1];
  const int64_t area = element_count(std::span(input.shape()).subspan(2)),
                count = std::ssize(op.recipes);
  const int64_t parts =
      ceil_div(planning.tasks_for(Hardware::cycles_to_stream(2 * planes.view.size())), images);
  planning.steps.add_step("pixels", {input, planes}, [=](const Frame& frame) {
    frame.team.for_each(images * parts, [&](int64_t task, int /*thread*/) {
      const auto [image, part] = std::div(task, parts);
      const Interval range = even_part(area, parts, part, kLineFloats);
      const T* pixels = frame.data<T>(0) + image * area * channels;
      const Target target{frame.data(1) + image * area * count + range.begin, area};
      if (!is_planar)
        return kernels->make_planes(pixels + range.begin * channels, range.size(), channels,
                                    op.recipes, target);
      for (int64_t plane = 0; plane < count; ++plane) {
        PlaneRecipe recipe = op.recipes[plane];
        const T* own = pixels + std::exchange(recipe.channel, 0) * area;
        kernels->make_planes(own + range.begin, range.size(), 1, {&recipe, 1}, target.at(plane, 0));
      }
    });
  });
}

}  // namespace

ValueInfo ResizeOfBytes::infer(Inputs inputs) const {
  const ValueInfo reals{element::f32, inputs[0].shape};
  const std::array infos{&reals, &inputs[1]};
  return resize.infer({infos});
}

Value resize_bytes(Value root, const Uses& /*uses*/) {
  const auto* resize = root.op<ops::Resize>();
  if (resize == nullptr || !resize->interpolates()) return {};
  Values inputs = root.node().inputs;
  if (inputs.size() != 2 || !inputs[1].constant() || !widens_bytes(inputs[0])) return {};
  inputs[0] = inputs[0].input(0);
  return root.graph().add(ResizeOfBytes{*resize}, inputs);
}

Value recognize_pixels(Value root, const Uses& /*uses*/) {
  if (!root.is<ops::Conv>() || root.type() != element::f32) return {};
  Values inputs = root.node().inputs;
  PixelTrail trail{inputs[0], all_axes(root.rank())};
  if (inputs[0].constant() || !trail.has_few_channels(inputs[0])) return {};
  for (int64_t channel = 0; channel < inputs[0].shape()[1].value(); ++channel)
    trail.recipes.push_back({channel});
  while (trail.step_back()) {
  }
  // Chains already do well on planes of reals.
  const bool is_transposed = trail.order != all_axes(root.rank());
  if (!trail.computes || (!is_transposed && trail.source.type() == element::f32)) return {};
  inputs[0] = root.graph().add(Pixels{trail.recipes}, {transpose(trail.source, trail.order)});
  return root.graph().add(root.node().op, inputs);
}

std::vector<Operand> plan_pixels(const Planning& planning, const NodeTask& node) {
  const auto* op = node.op.as<Pixels>();
  if (op == nullptr) return {};
  const View& view = node.inputs[0].view;
  const bool is_planar = view.shape[1] == 1 || view.strides.back() == 1;
  const Operand input = planning.steps.in_order(
      node.inputs[0], is_planar ? all_axes(view.rank()) : channels_last(view.rank()));
  const Operand planes = planning.allocate(View::dense(node.output_shape()));
  const auto add_step = input.type == element::u8 ? add_pixel_step<uint8_t> : add_pixel_step<float>;
  add_step(planning, *op, input, planes, is_planar);
  return {planes};
}

}  // namespace ferrule::cpu
