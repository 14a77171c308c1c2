#include "base/checkpoints.hpp"
#include "base/dispatch.hpp"
#include "ops/checks.hpp"
#include "ops/interpolation.hpp"
#include "ops/sampling.hpp"

namespace ferrule::ops {
namespace {

using Kind = RegionPool::Kind;

// Far past any image, and still quick to count to.
constexpr int64_t kMaxExtent = 1 << 20;

template <class T>
struct Tap {
  int64_t pixel;
  T weight;
};

// One axis of a region.
template <class T>
class Side {
 public:
  Side(const RegionPool& op, T from, T to, int64_t bins, int64_t length)
      : op_(op), length_(length), start_(from * op.scale) {
    T end = to * op.scale;
    if (op.kind == Kind::max) {
      start_ = std::round(start_);
      end = std::round(end) + 1;
    } else if (op.is_half_pixel) {
      start_ -= T{0.5};
      end -= T{0.5};
    }
    const T extent = op.is_half_pixel ? end - start_ : std::max<T>(end - start_, 1);
    bin_size_ = extent / static_cast<T>(bins);
  }

  /// What one bin reads along this axis.
  void list_taps(int64_t bin, std::vector<Tap<T>>& taps) const {
    taps.clear();
    const auto index = static_cast<T>(bin), size = static_cast<T>(length_);
    if (op_.kind == Kind::max) {
      const auto edge = [&](T x) {
        return static_cast<int64_t>(std::clamp<T>(start_ + x, 0, size));
      };
      const int64_t end = edge(std::ceil((index + 1) * bin_size_));
      for (int64_t i = edge(std::floor(index * bin_size_)); i < end; ++i) taps.push_back({i, 1});
      return;
    }
    const T count = op_.samples > 0 ? static_cast<T>(op_.samples) : std::ceil(bin_size_);
    for (int64_t i = 0; i < static_cast<int64_t>(count); ++i) {
      const T x = start_ + index * bin_size_ + (static_cast<T>(i) + T{0.5}) * bin_size_ / count;
      if (x < -1 || x > size) {
        if (op_.kind == Kind::largest_term) add(taps, {0, 0}, count);
        continue;
      }
      const T within = std::clamp<T>(x, 0, size - 1);
      const auto below = static_cast<int64_t>(within);
      const T part = within - static_cast<T>(below);
      add(taps, {below, 1 - part}, count);
      add(taps, {std::min(below + 1, length_ - 1), part}, count);
    }
  }

 private:
  // Neighbouring samples share pixels, which an average then reads once.
  void add(std::vector<Tap<T>>& taps, Tap<T> tap, T samples) const {
    if (op_.kind == Kind::average) {
      tap.weight /= samples;
      const auto recent = taps.end() - std::min<int64_t>(std::ssize(taps), 2);
      const auto same = std::ranges::find(recent, taps.end(), tap.pixel, &Tap<T>::pixel);
      if (same != taps.end()) {
        same->weight += tap.weight;
        return;
      }
    }
    taps.push_back(tap);
  }

  const RegionPool& op_;
  int64_t length_;
  T start_;
  T bin_size_;
};

// As `Blend::apply`, but with the largest term in place of the sum.
template <class T>
void keep_largest(const Blend<T>& terms, const T* source, int64_t source_stride, T* output,
                  int64_t output_stride, int64_t length) {
  for (int64_t tap = 0; tap < terms.count; ++tap) {
    const T* place = source + terms.offsets[tap];
    const T weight = terms.weights[tap];
    for (int64_t i = 0; i < length; ++i) {
      const T term = weight * place[i * source_stride];
      output[i * output_stride] = tap == 0 ? term : std::max(output[i * output_stride], term);
    }
  }
}

template <class T>
void pool_regions(const RegionPool& op, const Images& input, const T* regions,
                  const int64_t* owners, const Images& output, Interval part) {
  const Shape& shape = input.view.shape;
  const Strides &from = input.view.strides, &to = output.view.strides;
  std::vector<Tap<T>> rows;
  std::vector<std::vector<Tap<T>>> columns(op.width);
  std::vector<int64_t> offsets;
  std::vector<T> weights;
  for (int64_t region = part.begin; region < part.end; ++region) {
    throw_if_interrupted();
    const T* box = regions + 4 * region;
    const T* image = static_cast<const T*>(input.address) + owners[region] * from[0];
    const Side<T> vertical(op, box[1], box[3], op.height, shape[2]);
    const Side<T> horizontal(op, box[0], box[2], op.width, shape[3]);
    for (int64_t x = 0; x < op.width; ++x) horizontal.list_taps(x, columns[x]);
    for (int64_t y = 0; y < op.height; ++y) {
      vertical.list_taps(y, rows);
      for (int64_t x = 0; x < op.width; ++x) {
        offsets.clear();
        weights.clear();
        for (const Tap<T>& row : rows) {
          for (const Tap<T>& column : columns[x]) {
            offsets.push_back(row.pixel * from[2] + column.pixel * from[3]);
            weights.push_back(row.weight * column.weight);
          }
        }
        const Blend<T> terms{offsets.data(), weights.data(), std::ssize(offsets)};
        T* bin = static_cast<T*>(output.address) + region * to[0] + y * to[2] + x * to[3];
        op.kind == Kind::average || terms.count == 0
            ? terms.apply(image, from[1], bin, to[1], shape[1])
            : keep_largest(terms, image, from[1], bin, to[1], shape[1]);
      }
    }
  }
}

}  // namespace

void RegionPool::check(const Images& input, const void* regions,
                       std::span<const int64_t> owners) const {
  const int64_t images = input.view.shape[0];
  for (const int64_t owner : owners) {
    require(owner >= 0 && owner < images, "batch index {} is out of range for {} images", owner,
            images);
  }
  visit_real(input.type, [&]<class T> {
    for (const T x : std::span(static_cast<const T*>(regions), 4 * owners.size())) {
      require(std::abs(x * scale) <= kMaxExtent, "a region's coordinate cannot be {}", x);
    }
  });
}

void RegionPool::pool(const Images& input, const void* regions, const int64_t* owners,
                      const Images& output, Interval part) const {
  visit_real(input.type, [&]<class T> {
    pool_regions(*this, input, static_cast<const T*>(regions), owners, output, part);
  });
}

ValueInfo RegionPool::infer(Inputs inputs) const {
  const Dims &images = inputs[0].shape, &regions = inputs[1].shape, &owners = inputs[2].shape;
  require(images.size() == 4 && images[2] != 0 && images[3] != 0,
          "expected images with two spatial axes, found {}", images);
  require(regions.size() == 2 && may_equal(regions[1], 4),
          "expected four coordinates for each region, found {}", regions);
  require(inputs[2].type == element::i64 && owners.size() == 1 && may_equal(owners[0], regions[0]),
          "expected a batch index for each of {} regions, found {} {}", regions[0], inputs[2].type,
          owners);
  require(height > 0 && width > 0, "a region cannot have {} by {} bins", height, width);
  constexpr int64_t most_samples = 1024;
  require(samples >= 0 && samples <= most_samples, "a bin cannot have {} samples", samples);
  return {require_real(common_type(inputs.first(2))), {regions[0], images[1], height, width}};
}

void RegionPool::evaluate(Arrays inputs, Arrays outputs) const {
  const Array& output = outputs[0];
  const View view = inputs[0].view();
  const Images input{inputs[0].type, view, inputs[0].address};
  const std::span owners(inputs[2].data<int64_t>(), inputs[2].size());
  check(input, inputs[1].address, owners);
  pool(input, inputs[1].address, owners.data(), {output.type, output.view(), output.address},
       {0, output.shape[0]});
}

}  // namespace ferrule::ops
