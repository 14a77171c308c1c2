#include "ops/window.hpp"

#include <algorithm>

namespace ferrule::ops {
namespace {

Dim count_positions(const Window& window, const WindowAxis& axis, const Dim& length) {
  const int64_t stride = axis.stride;
  if (window.padding != Window::Padding::given) return floor_div(length + (stride - 1), stride);
  const int64_t slack = axis.pad_begin + axis.pad_end - axis.extent();
  if (!window.ceil_mode) return floor_div(length + (slack + stride), stride);
  return floor_div(length + (std::min(slack + stride, axis.pad_begin) + stride - 1), stride);
}

// A tap, chosen on the first few axes only.
struct PartialTap {
  int64_t index;
  View output;
  View input;
};

}  // namespace

void WindowAxis::check() const {
  // Products of two of these must not overflow.
  constexpr int64_t limit = int64_t{1} << 30;
  const auto require_from = [](int64_t least, int64_t value, std::string_view what) {
    require(value >= least && value <= limit, "a window's {} cannot be {}", what, value);
  };
  require_from(1, size, "size");
  require_from(1, stride, "stride");
  require_from(1, dilation, "dilation");
  require_from(0, pad_begin, "pad");
  require_from(0, pad_end, "pad");
}

Dims Window::output_shape(const Dims& input, const Dim& channels) const {
  require(input.size() == axes.size() + 2,
          "a window with {} axes needs an input of rank {}, not {}", axes.size(), axes.size() + 2,
          input);
  Dims shape{input[0], channels};
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].check();
    const Dim& length = input[i + 2];
    const Dim& count = shape.emplace_back(count_positions(*this, axes[i], length));
    require(!count.is_constant() || count.value() > 0 || length == 0,
            "axis {} of {} is too short for a window that spans {}", i + 2, input,
            axes[i].extent());
  }
  return shape;
}

std::vector<WindowAxis> Window::resolve(std::span<const int64_t> input) const {
  std::vector<WindowAxis> resolved = axes;
  if (padding == Padding::given) return resolved;
  for (size_t i = 0; i < resolved.size(); ++i) {
    WindowAxis& axis = resolved[i];
    const int64_t length = input[i + 2];
    const int64_t covered = round_up(length, axis.stride) - axis.stride + axis.extent();
    const int64_t pads = std::max<int64_t>(covered - length, 0);
    axis.pad_begin = padding == Padding::same_upper ? pads / 2 : pads - pads / 2;
    axis.pad_end = pads - axis.pad_begin;
  }
  return resolved;
}

std::vector<WindowTap> taps_of(std::span<const WindowAxis> axes, std::span<const int64_t> input,
                               std::span<const int64_t> output) {
  const auto channel_of = [](auto shape) { return View::dense({shape.begin() + 2, shape.end()}); };
  std::vector<PartialTap> partial{{0, channel_of(output), channel_of(input)}};
  for (size_t i = 0; i < axes.size(); ++i) {
    const WindowAxis& axis = axes[i];
    std::vector<PartialTap> extended;
    for (int64_t tap = 0; tap < axis.size; ++tap) {
      // At output position p, this tap reads input position p * stride + shift.
      const int64_t shift = tap * axis.dilation - axis.pad_begin;
      const auto first_to_reach = [&](int64_t position) {
        return ceil_div(std::max<int64_t>(position - shift, 0), axis.stride);
      };
      const int64_t first = first_to_reach(0);
      const int64_t count = std::min(first_to_reach(input[i + 2]), output[i + 2]) - first;
      if (count <= 0) continue;
      for (const PartialTap& outer : partial) {
        extended.push_back(
            {outer.index * axis.size + tap, outer.output.sliced(i, first, count),
             outer.input.sliced(i, first * axis.stride + shift, count, axis.stride)});
      }
    }
    partial = std::move(extended);
  }
  std::vector<WindowTap> taps;
  taps.reserve(partial.size());
  for (const PartialTap& tap : partial) taps.push_back({tap.index, {tap.output, tap.input}});
  return taps;
}

}  // namespace ferrule::ops
