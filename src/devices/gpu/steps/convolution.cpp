// Convolution as a product for each group: a row is a position of the result, a column is a filter,
// and the depth runs through the taps and, within each, the channels. No patch is ever stored.
#include "devices/gpu/dialect.hpp"
#include "devices/gpu/steps/product.hpp"
#include "devices/gpu/steps/routines.hpp"
#include "devices/gpu/steps/tiles.hpp"
#include "ops/exact_convolution.hpp"

namespace ferrule::gpu {
namespace {

/// Each takes 44 of the 1,024 bytes that a kernel's parameters may fill.
constexpr size_t kMostAxes = 4;
/// A group with no more filters and channels than this would leave half of the smallest tile empty.
constexpr int64_t kNarrowGroup = 8;

// A window that is one tap and stays within the input is a row of a strided matrix.
constexpr std::string_view kPointwiseRows = R"(
#define Row int
#define find_row(group, row) (left_at0(row) + left_at1((group) * depth))
#define row_element(start, k) left_load((start) + left_at1(k))
)";

// Coordinates are unsigned, so those in the padding before the input wrap to beyond its end.
constexpr std::string_view kWindowRows = R"(
typedef struct { int value, multiplier, shift; } Divisor;
typedef struct { Divisor positions, taps; int length, gap, stride, dilation, pad; } Axis;
typedef struct { Divisor channels; int image_gap, channel_gap; Axis axes[AXES]; } Window;
typedef struct { u32 offset, at[AXES]; } Point;

/* Divides the index, and returns the remainder. */
FUNCTION u32 split(u32* index, Divisor divisor) {
  const u32 whole = *index;
  *index = (u64)whole * (u32)divisor.multiplier >> divisor.shift;
  return whole - *index * divisor.value;
}

FUNCTION Point corner_of(const Window* window, u32 group, u32 row) {
  Point corner;
  corner.offset = group * window->channels.value * window->channel_gap;
#pragma unroll
  for (int i = AXES - 1; i >= 0; --i) {
    const Axis axis = window->axes[i];
    corner.at[i] = split(&row, axis.positions) * axis.stride - axis.pad;
    corner.offset += corner.at[i] * axis.gap;
  }
  corner.offset += row * window->image_gap;
  return corner;
}

FUNCTION float tap_of(GLOBAL const Pixel* left_data, const Window* window, Point corner, u32 k) {
  u32 offset = split(&k, window->channels) * window->channel_gap;
  bool is_inside = true;
#pragma unroll
  for (int i = AXES - 1; i >= 0; --i) {
    const Axis axis = window->axes[i];
    const u32 shift = (i == 0 ? k : split(&k, axis.taps)) * axis.dilation;
    is_inside &= corner.at[i] + shift < (u32)axis.length;
    offset += shift * axis.gap;
  }
  return is_inside ? left_load((int)(corner.offset + offset)) : 0;
}

#define Row Point
#define find_row(group, row) corner_of(&window, group, row)
#define row_element(start, k) tap_of(left_data, &window, start, k)
)";

/// Writes the initialiser of a struct whose members are parameters of the kernel.
class Initializer {
 public:
  explicit Initializer(KernelBuilder& kernel) : kernel_(kernel) {}

  std::string numbers(std::initializer_list<int64_t> values) {
    std::string list;
    for (const int64_t value : values) {
      const std::string name = fmt::format("window{}", count_++);
      kernel_.number(name, value);
      list += name + ", ";
    }
    return list;
  }

  /// GPUs have no integer division. This reciprocal, rounded up, is exact for dividends of 31 bits.
  std::string divisor(int64_t value) {
    const uint64_t positive = std::max<int64_t>(value, 1);
    const int shift = 31 + static_cast<int>(std::bit_width(positive - 1));
    const uint64_t multiplier = ((uint64_t{1} << shift) + positive - 1) / positive;
    return "{" + numbers({value, static_cast<int32_t>(multiplier), shift}) + "}, ";
  }

 private:
  KernelBuilder& kernel_;
  int count_ = 0;
};

// The input at the result's positions, if each window is just one of its elements.
std::optional<View> pointwise_view(View input, std::span<const ops::WindowAxis> axes,
                                   const Shape& result) {
  for (size_t i = 0; i < axes.size(); ++i) {
    const ops::WindowAxis& axis = axes[i];
    const int64_t positions = result[i + 2];
    if (axis.size != 1 || axis.pad_begin != 0 ||
        (positions - 1) * axis.stride >= input.shape[i + 2])
      return std::nullopt;
    input = input.sliced(i + 2, 0, positions, axis.stride);
  }
  return input;
}

// Returns the declaration of the window.
std::string bind_windows(KernelBuilder& kernel, const Operand& input, int64_t group_channels,
                         std::span<const ops::WindowAxis> axes, const Shape& result) {
  kernel.read("left", input, {});
  kernel.define("Pixel", storage_type(input.type));
  kernel.define("AXES", std::ssize(axes));
  kernel.include(kWindowRows);

  Initializer members(kernel);
  const View& view = input.view;
  std::string text = "  const Window window = {" + members.divisor(group_channels);
  text += members.numbers({view.strides[0], view.strides[1]}) + "{";
  for (size_t i = 0; i < axes.size(); ++i) {
    const ops::WindowAxis& axis = axes[i];
    text += "{" + members.divisor(result[i + 2]);
    text += members.divisor(axis.size);
    text += members.numbers(
        {view.shape[i + 2], view.strides[i + 2], axis.stride, axis.dilation, axis.pad_begin});
    text += "}, ";
  }
  return text + "}};\n";
}

Operand convolve(const Task& task, const ops::Conv& conv, bool is_exact) {
  const std::span<const Operand> inputs = task.node.inputs;
  const Operand& input = inputs[0];
  const Shape shape = task.node.output_shape();
  const std::vector<ops::WindowAxis> axes = conv.window.resolve(input.shape());
  const int64_t group_filters = shape[1] / conv.groups, group_channels = inputs[1].shape()[1];
  const bool is_narrow = std::max(group_filters, group_channels) <= kNarrowGroup;

  const Axes by_pixel = channels_last(shape.size());
  const Axes position_axes(by_pixel.begin(), by_pixel.end() - 1);
  const Axes depth_axes(by_pixel.begin() + 1, by_pixel.end());
  const Operand filters = as_weights(
      task, inputs[1], is_narrow ? ending_with(0, by_pixel) : by_pixel, task.halves.multiplies);
  if (!is_narrow && !is_exact) {
    if (auto result = call_convolution(task, filters, axes)) return *result;
  }

  // Results are channels-last, so that the next layer's depth is contiguous. Only the direct
  // kernel, which cannot transpose on the way, leaves a planar input planar.
  const bool is_planar = !reads_along_depth(input.view.strides.back(), input.view.strides[1]);
  Operand result = task.allocate_result(is_narrow && is_planar ? all_axes(shape.size()) : by_pixel);

  const auto bind = [&](KernelBuilder& kernel) {
    kernel.read("right", filters, {{0}, depth_axes});
    kernel.store(task, result, {position_axes, {1}});
    if (inputs.size() > 2) {
      kernel.read("bias", inputs[2], {{0}});
    } else {
      kernel.define("bias(filter)", "0");
    }
    kernel.include(R"(
#define find_column(group, column) right_at0((group) * columns + (column))
#define finish(group, row, column, sum) do { \
    const int filter = (group) * columns + (column); \
    const float biased = (sum) + bias(filter); \
    store(row, filter, biased); \
  } while (0)
)");
    const std::optional<View> matrix = pointwise_view(input.view, axes, shape);
    if (!matrix) return bind_windows(kernel, input, group_channels, axes, shape);
    kernel.read("left", input.with(*matrix), {position_axes, {1}});
    kernel.include(kPointwiseRows);
    return std::string();
  };
  const Product product{conv.groups,
                        element_count(permute(shape, position_axes)),
                        element_count(permute(filters.shape(), depth_axes)),
                        group_filters,
                        filters.type,
                        !is_planar,
                        reads_along_depth(filters.view.strides[0], filters.view.strides[1]),
                        bind};
  if (is_narrow) {
    plan_direct_product(task, product, is_planar);
  } else {
    plan_product(task, product);
  }
  return result;
}

Operand plan_convolution(const Task& task, const ops::Conv& conv) {
  return convolve(task, conv, /*is_exact=*/false);
}

Operand plan_exact_convolution(const Task& task, const ops::ExactConv& exact) {
  return convolve(task, exact.conv, /*is_exact=*/true);
}

bool has_few_axes(const Node& node) {
  const size_t rank = node.outputs[0].shape.size();
  return rank > 2 && rank <= 2 + kMostAxes;
}

constexpr Technique kConvolutionTable[] = {
    technique<ops::Conv, plan_convolution>(has_few_axes),
    technique<ops::ExactConv, plan_exact_convolution>(has_few_axes)};

}  // namespace

extern constexpr Techniques kConvolutionTechniques{kConvolutionTable};

}  // namespace ferrule::gpu
