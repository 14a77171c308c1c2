#include "ops/assembly.hpp"

#include <algorithm>

#include "base/strided_copy.hpp"
#include "ops/checks.hpp"

namespace ferrule::ops {
namespace {

void copy(const Array& source, const View& from, const Array& destination, const View& to) {
  StridedCopy(source.type, from, to).run(source.address, destination.address);
}

// The position in [0, length) whose element a position outside it repeats.
int64_t repeated_position(Pad::Mode mode, int64_t position, int64_t length) {
  if (mode == Pad::Mode::edge || length == 1) return std::clamp<int64_t>(position, 0, length - 1);
  const int64_t period = mode == Pad::Mode::wrap ? length : 2 * (length - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < length ? phase : period - phase;
}

// Fills the positions of `region` that lie outside `kept` on one axis.
void fill_border(Pad::Mode mode, const Array& filler, const Array& output, const View& region,
                 size_t axis, Interval kept) {
  for (const Interval border : {Interval{0, kept.begin}, Interval{kept.end, region.shape[axis]}}) {
    const View target = region.sliced(axis, border.begin, border.size());
    if (target.size() == 0) continue;
    if (mode == Pad::Mode::constant) {
      copy(filler, filler.view().broadcast(target.shape), output, target);
      continue;
    }
    require(kept.size() > 0, "axis {} has no elements to pad with", axis);
    for (int64_t position = border.begin; position < border.end; ++position) {
      const int64_t source = repeated_position(mode, position - kept.begin, kept.size());
      copy(output, region.sliced(axis, kept.begin + source, 1), output,
           region.sliced(axis, position, 1));
    }
  }
}

}  // namespace

ValueInfo Concat::infer(Inputs inputs) const {
  require_axis(axis, inputs[0]);
  Dims shape = inputs[0].shape;
  for (size_t i = 1; i < inputs.size(); ++i) {
    const Dims& part = inputs[i].shape;
    bool fits = part.size() == shape.size();
    for (int64_t j = 0; fits && j < std::ssize(shape); ++j) {
      if (j == axis) continue;
      fits = may_equal(shape[j], part[j]);
      if (part[j].is_constant() || !shape[j].is_determined()) shape[j] = part[j];
    }
    require(fits, "cannot join {} and {} along axis {}", inputs[0].shape, part, axis);
    shape[axis] = shape[axis] + part[axis];
  }
  return {common_type(inputs), std::move(shape)};
}

void Concat::evaluate(Arrays inputs, Arrays outputs) const {
  const View whole = outputs[0].view();
  int64_t start = 0;
  for (const Array& part : inputs) {
    copy(part, part.view(), outputs[0], whole.sliced(axis, start, part.shape[axis]));
    start += part.shape[axis];
  }
}

ValueInfo Pad::infer(Inputs inputs) const {
  const ValueInfo &data = inputs[0], &pads = inputs[1], &filler = inputs[2];
  const size_t rank = data.rank();
  require(length_of_list(pads, "the pads") == 2 * rank, "the input {} needs {} pads, not {}",
          data.shape, 2 * rank, pads.shape[0]);
  require(filler.type == data.type && filler.rank() == 0,
          "the value to pad with must be a scalar of {}, not {} {}", data.type, filler.type,
          filler.shape);
  if (!pads.contents) return {data.type, unknown_dims(rank)};

  constexpr int64_t limit = int64_t{1} << 48;  // keeps the sums below from overflowing
  for (const Dim& pad : *pads.contents) {
    require(!pad.is_constant() || pad.value() / limit == 0, "a pad of {} is too large", pad);
  }
  Dims shape = data.shape;
  for (size_t axis = 0; axis < rank; ++axis) {
    shape[axis] = shape[axis] + (*pads.contents)[axis] + (*pads.contents)[rank + axis];
  }
  return {data.type, std::move(shape)};
}

void Pad::evaluate(Arrays inputs, Arrays outputs) const {
  const Array &data = inputs[0], &output = outputs[0];
  Shape pads(inputs[1].size());
  convert(inputs[1], {element::i64, inputs[1].shape, pads.data()});

  View source = data.view();
  std::vector<View> regions{output.view()};  // each leaves out the border of one more axis
  std::vector<Interval> kept;
  for (size_t axis = 0; axis < data.rank(); ++axis) {
    const auto within = [&](int64_t at) { return std::clamp<int64_t>(at, 0, output.shape[axis]); };
    const Interval range{within(pads[axis]), within(pads[axis] + data.shape[axis])};
    source = source.sliced(axis, range.begin - pads[axis], range.size());
    regions.push_back(regions.back().sliced(axis, range.begin, range.size()));
    kept.push_back(range);
  }
  copy(data, source, output, regions.back());
  for (size_t axis = data.rank(); axis-- > 0;) {
    fill_border(mode, inputs[2], output, regions[axis], axis, kept[axis]);
  }
}

}  // namespace ferrule::ops
