#pragma once

#include "devices/cpu/convolution/sliding.hpp"

namespace ferrule::cpu {

/// The tiles that cover a convolution's output, numbered row by row. Under a dilation, a tile's
/// pixels are that far apart, and so tiles interleave.
class WinogradTiles {
 public:
  /// One axis of the output, in tiles.
  struct Cut {
    int64_t length;
    int64_t outputs;
    int64_t dilation;

    int64_t count() const {
      const auto [whole, rest] = std::div(length, outputs * dilation);
      return whole * dilation + std::min(rest, dilation);
    }
    int64_t first_of(int64_t tile) const {
      const auto [group, phase] = std::div(tile, dilation);
      return group * outputs * dilation + phase;
    }
    int64_t outputs_from(int64_t first) const {
      return first + outputs * dilation <= length ? outputs : ceil_div(length - first, dilation);
    }
  };
  struct Place {
    int64_t plane;
    int64_t y;
    int64_t x;
    /// The first, numbered through all the images.
    int64_t pixel;
    /// The pixels that are within the image.
    Extent extent;
  };

  WinogradTiles(const Sliding& sliding, WinogradForm form);

  int64_t count() const { return inputs_.images * planes() * grid_.rows * grid_.columns; }
  int64_t image_width() const { return across_.length; }
  int64_t dilation() const { return across_.dilation; }
  /// Calls `body(index among these tiles, place)`.
  void for_each(Interval tiles, auto body) const {
    for (int64_t index = 0; index < tiles.size();) {
      // Along a row it only counts: divisions would take a tenth of a narrow layer's time.
      Place place = place_of(tiles.begin + index);
      for (int64_t phase = place.x % dilation(); index < tiles.size() && place.x < image_width();) {
        place.extent.columns = across_.outputs_from(place.x);
        body(index++, place);
        if (++phase == dilation()) phase = 0;
        const int64_t step = phase == 0 ? (across_.outputs - 1) * dilation() + 1 : 1;
        place.x += step;
        place.pixel += step;
      }
    }
  }
  /// For a sequence: a run of output pixels that has all of these tiles', and a bound on its size.
  Interval pixels_of(Interval tiles) const;
  int64_t most_pixels(int64_t tiles) const { return (tiles + 2 * dilation()) * across_.outputs; }

  int64_t table_bytes(int64_t tiles) const {
    return tiles * inputs_.taps() * int64_t{sizeof(float*)};
  }
  /// Fills `table` with the input pixels under these tiles.
  void point_at(const float* input, Interval tiles, const float** table) const;
  /// The segment of that table at which the inputs for a piece that has this first tap start.
  int64_t segment_of(int64_t tap) const {
    return tap / taps_across_ * inputs_.horizontal.window.size + tap % taps_across_;
  }

 private:
  Place place_of(int64_t tile) const;
  int64_t planes() const { return inputs_.planes.depth.output_length; }

  Cut down_;
  Cut across_;
  Extent grid_;
  int64_t taps_across_;
  /// Its window is all that one tile reads.
  Sliding inputs_;
  std::vector<float> zeros_;
};

}  // namespace ferrule::cpu
