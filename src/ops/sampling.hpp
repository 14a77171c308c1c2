#pragma once

#include "base/arithmetic.hpp"
#include "graph/op.hpp"

// Operators that read images, [batch, channels, spatial...], at places that data decides. Each can
// compute a part of its output, in any layout, and is fastest where channels are adjacent.
namespace ferrule::ops {

struct Images {
  element::Type type;
  const View& view;
  void* address;
};

/// Inputs: the images, and points as [batch, any..., spatial rank], each with its innermost axis
/// first. The result is [batch, channels, any...].
struct GridSample {
  static constexpr std::string_view name = "GridSample";
  /// Each has as many taps along an axis as its value.
  enum class Filter : uint8_t { nearest = 1, linear = 2, cubic = 4 };
  enum class Padding : uint8_t { zeros, border, reflection };
  enum class Coordinates : uint8_t {
    edges,    // -1 and 1 are the outer edges of the first and the last pixel
    centres,  // they are those pixels' centres
    pixels,   // they are indices
  };
  Filter filter;
  Padding padding;
  Coordinates coordinates;

  /// For each point.
  int64_t taps(size_t spatial_rank) const;
  /// Points are numbered through all the images. The output's are evenly spaced in each.
  void sample(const Images& input, const void* grid, const Images& output, Interval points) const;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const GridSample&) const = default;
};

/// Inputs: images with two spatial axes; regions, as rows of x1, y1, x2, y2; and the index of each
/// region's image. Each region is cut into bins, and the result is [regions, channels, bins...].
struct RegionPool {
  static constexpr std::string_view name = "RegionPool";
  enum class Kind : uint8_t {
    average,       // of bilinear samples
    largest_term,  // of all the terms that those samples add up
    max,           // of whole pixels
  };
  Kind kind;
  int64_t height;
  int64_t width;
  /// From the regions' units to pixels.
  float scale;
  /// Along each axis of a bin. With none, there is about one for each pixel.
  int64_t samples = 0;
  /// The first pixel's centre is at 0.5 and not at 0, and regions may be smaller than a pixel.
  bool is_half_pixel = false;

  /// Throws unless `pool` can take these regions.
  void check(const Images& input, const void* regions, std::span<const int64_t> owners) const;
  void pool(const Images& input, const void* regions, const int64_t* owners, const Images& output,
            Interval part) const;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const RegionPool&) const = default;
};

}  // namespace ferrule::ops
