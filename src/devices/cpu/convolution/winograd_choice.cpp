#include "devices/cpu/convolution/winograd_choice.hpp"

#include <algorithm>

#include "devices/cpu/convolution/winograd_filters.hpp"
#include "devices/cpu/convolution/winograd_tiles.hpp"

namespace ferrule::cpu {
namespace {

Shape with_last_two_merged(Shape shape) {
  const int64_t last = shape.back();
  shape.pop_back();
  shape.back() *= last;
  return shape;
}

// A row's form does not depend on its length, so that changing shapes keep one set of filters.
std::vector<WinogradForm> forms_for(const std::vector<ops::WindowAxis>& window) {
  if (suits_square_winograd(window)) return {{2, 3, true}, {4, 3, true}};
  const ops::WindowAxis& across = window.back();
  if (across.size < 3 || across.stride != 1) return {};
  const auto products_per_output = [&](WinogradForm form) {
    return static_cast<double>(ceil_div(across.size, form.taps) * form.side()) /
           static_cast<double>(form.outputs);
  };
  // Six outputs of three taps would save another ninth, and round twice as much.
  return {std::ranges::min({WinogradForm{4, 3, false}, {4, 5, false}, {5, 4, false}}, {},
                           products_per_output)};
}

}  // namespace

MergedConvolution::MergedConvolution(const ops::Conv& conv, const Layer& layer, View input_view)
    : input(std::move(input_view)),
      window(conv.window.resolve(input.shape)),
      output(layer.output_shape),
      filters(layer.weights.shape()) {
  while (window.size() > 1 && window.back() == ops::WindowAxis()) {
    ops::WindowAxis& down = window[window.size() - 2];
    const int64_t height = input.shape[input.rank() - 2], width = input.shape.back();
    const std::optional<View> merged = input.reshaped(with_last_two_merged(input.shape));
    if (!merged || down.stride != 1 || down.dilation > height) return;
    const int64_t dilation = down.size > 1 ? down.dilation * width : 1;
    down = {down.size, 1, dilation, down.pad_begin * width, down.pad_end * width};
    window.pop_back();
    input = *merged;
    output = with_last_two_merged(output);
    filters = with_last_two_merged(filters);
  }
}

bool suits_square_winograd(const std::vector<ops::WindowAxis>& window) {
  const auto is_plain_3 = [&](const ops::WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == window[0].dilation;
  };
  return window.size() == 2 && std::ranges::all_of(window, is_plain_3);
}

std::optional<WinogradForm> choose_winograd(const Planning& planning, const ops::Conv& conv,
                                            const Layer& layer) {
  const Hardware& hardware = planning.hardware;
  const int64_t lanes = hardware.kernels->lanes, channels = layer.input.shape()[1],
                filters = layer.output_shape[1], taps = layer.weights.view.size() / filters;
  if (conv.groups != 1 || channels < 16 || taps < 3 * channels) return std::nullopt;
  const MergedConvolution merged(conv, layer, layer.input.view);
  const Shape& shape = merged.output;
  // Memory gives each of up to eight cores some 1.3 floats a cycle, while it computes.
  const int64_t sharing = ceil_div(planning.steps.threads(), 8);
  const auto cycles = [&](Arithmetic arithmetic, int64_t rows, int64_t depth, int64_t matrices) {
    const int64_t words = words_for(arithmetic, depth) * round_up(filters, lanes);
    return matrices * std::max(rows * cycles_for_row(hardware, arithmetic, depth, filters),
                               words * sharing * 3 / 4);
  };

  std::optional<WinogradForm> best;
  const int64_t pixels = element_count(shape) / filters;
  // A near tie is not worth the memory.
  int64_t least = cycles(choose_arithmetic(hardware, taps, filters), pixels, taps, 1) * 9 / 10;
  for (const WinogradForm form : forms_for(merged.window)) {
    const auto count_along = [&](int64_t length) {
      return WinogradTiles::Cut{length, form.outputs, merged.window.back().dilation}.count();
    };
    const int64_t rows = form.is_square ? shape[0] * count_along(shape[2]) : pixels / shape.back();
    const int64_t tiles = rows * count_along(shape.back());
    const int64_t pieces = std::ssize(winograd_pieces(form, merged.filters));
    const int64_t depth = pieces * channels;
    const Arithmetic arithmetic = WinogradFilters::arithmetic_for(hardware, depth, filters);
    // Four cycles to transform each vector of each point, in or out. A row's few points do not hide
    // the finding of its tiles, which is fitted to layers of 16 to 32 channels on Zen 5.
    const int64_t vectors = pieces * ceil_div(channels, lanes) + ceil_div(filters, lanes);
    const int64_t transforms =
        tiles * (4 * form.point_count() * vectors + (form.is_square ? 0 : 100 + 20 * pieces));
    if (const int64_t total = cycles(arithmetic, tiles, depth, form.point_count()) + transforms;
        total < least) {
      best = form;
      least = total;
    }
  }
  return best;
}

}  // namespace ferrule::cpu
