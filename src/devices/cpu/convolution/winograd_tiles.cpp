#include "devices/cpu/convolution/winograd_tiles.hpp"

namespace ferrule::cpu {

WinogradTiles::WinogradTiles(const Sliding& sliding, WinogradForm form)
    : down_{sliding.vertical.output_length, form.is_square ? form.outputs : 1,
            sliding.vertical.window.dilation},
      across_{sliding.horizontal.output_length, form.outputs, sliding.horizontal.window.dilation},
      grid_{down_.count(), across_.count()},
      taps_across_(sliding.horizontal.window.size),
      inputs_(sliding),
      zeros_(sliding.channels) {
  inputs_.vertical.window.size += down_.outputs - 1;
  inputs_.horizontal.window.size = round_up(taps_across_, form.taps) + form.outputs - 1;
}

WinogradTiles::Place WinogradTiles::place_of(int64_t tile) const {
  const auto [row, tile_x] = std::div(tile, grid_.columns);
  const auto [plane, tile_y] = std::div(row, grid_.rows);
  const int64_t y = down_.first_of(tile_y), x = across_.first_of(tile_x);
  return {plane,
          y,
          x,
          (plane * down_.length + y) * across_.length + x,
          {down_.outputs_from(y), across_.outputs_from(x)}};
}

Interval WinogradTiles::pixels_of(Interval tiles) const {
  const Place first = place_of(tiles.begin), last = place_of(tiles.end - 1);
  const int64_t group = across_.outputs * dilation();
  return {first.pixel - first.x % dilation(),
          last.pixel - last.x + std::min(round_up(last.x + 1, group), image_width())};
}

void WinogradTiles::point_at(const float* input, Interval tiles, const float** table) const {
  const Sliding::Axis across = inputs_.horizontal;
  for_each(tiles, [&](int64_t index, const Place& place) {
    // Pixels that no result depends on would only add their rounding.
    const int64_t needed = place.extent.columns + taps_across_ - 1;
    const float** entry = table + index;
    inputs_.for_each_row_of_taps(place.plane, place.y, [&](int64_t offset, bool is_inside) {
      for (int64_t tap = 0; tap < across.window.size; ++tap, entry += tiles.size()) {
        *entry = is_inside && tap < needed && across.is_inside(place.x, tap)
                     ? input + (offset + across.offset_of(place.x, tap))
                     : zeros_.data();
      }
    });
  });
}

}  // namespace ferrule::cpu
