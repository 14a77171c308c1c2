#include "ops/views.hpp"

#include <algorithm>
#include <limits>

#include "ops/checks.hpp"

namespace ferrule::ops {
namespace {

struct Selection {
  Dim start;
  Dim count;
};

// A position in [lowest, length + lowest], unless its sign cannot be told yet.
std::optional<Dim> clamp_position(const Dim& position, const Dim& length, int64_t lowest) {
  // Exporters write "to the end" as the largest or smallest integer of 32 or 64 bits.
  constexpr int64_t far = std::numeric_limits<int32_t>::max();
  if (position.is_constant() && !length.is_constant()) {
    if (position.value() >= far) return length + lowest;
    if (position.value() <= -far) return lowest;
  }
  if (position.is_non_negative()) return min(position, length + lowest);
  if ((Dim(-1) - position).is_non_negative()) return max(position + length, lowest);
  return std::nullopt;
}

// What the `index`th start, end and step of a Slice take from an axis of this length.
std::optional<Selection> select(Inputs inputs, size_t index, const Dim& length) {
  if (!inputs[1].contents || !inputs[2].contents || !inputs[3].contents) return std::nullopt;
  const Dim& given_step = (*inputs[3].contents)[index];
  if (!given_step.is_constant()) return std::nullopt;
  require(given_step != 0, "a slice's step is zero");
  constexpr int64_t longest = int64_t{1} << 48;  // a longer step selects the same
  const int64_t step = std::clamp(given_step.value(), -longest, longest);

  const int64_t lowest = step > 0 ? 0 : -1;
  auto start = clamp_position((*inputs[1].contents)[index], length, lowest);
  const auto end = clamp_position((*inputs[2].contents)[index], length, lowest);
  if (!start || !end) return std::nullopt;
  const Dim distance = step > 0 ? *end - *start : *start - *end;
  return Selection{*start, floor_div(max(distance, 0) + std::abs(step) - 1, std::abs(step))};
}

}  // namespace

ValueInfo Reshape::infer(Inputs inputs) const {
  const ValueInfo& data = inputs[0];
  const size_t rank = length_of_list(inputs[1], "the new shape");
  if (!inputs[1].contents) return {data.type, unknown_dims(rank)};

  const Dims& wanted = *inputs[1].contents;
  Dims shape = wanted;
  std::optional<size_t> open_axis;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 0 && zero_copies) {
      require(axis < data.rank(), "cannot reshape {} to {}", data.shape, wanted);
      shape[axis] = data.shape[axis];
    } else if (shape[axis] == -1) {
      require(!open_axis, "the new shape {} has more than one -1", wanted);
      open_axis = axis;
      shape[axis] = 1;
    }
  }
  const Dim size = product(data.shape);
  if (open_axis) {
    const Dim rest = product(shape);
    require(rest != 0, "cannot reshape {} to {}: the -1 could be any length", data.shape, wanted);
    shape[*open_axis] = floor_div(size, rest);
  }
  require(may_equal(size, product(shape)), "cannot reshape {} to {}", data.shape, wanted);
  return {data.type, std::move(shape)};
}

std::optional<View> Reshape::view(const View& input, Inputs /*inputs*/, const Shape& output) const {
  return input.reshaped(output);
}

ValueInfo Transpose::infer(Inputs inputs) const {
  require(std::ranges::is_permutation(permutation, all_axes(inputs[0].rank())),
          "{} is not a permutation of the axes of {}", permutation, inputs[0].shape);
  return {inputs[0].type, permute(inputs[0].shape, permutation)};
}

std::optional<View> Transpose::view(const View& input, Inputs /*inputs*/,
                                    const Shape& /*output*/) const {
  return input.transposed(permutation);
}

ValueInfo Slice::infer(Inputs inputs) const {
  for (size_t i = 1; i < inputs.size(); ++i) {
    require(length_of_list(inputs[i], "starts, ends and steps") == axes.size(),
            "there must be one start, end and step for each of the axes {}", axes);
  }
  Dims shape = inputs[0].shape;
  for (size_t i = 0; i < axes.size(); ++i) {
    require_axis(axes[i], inputs[0]);
    require(std::ranges::count(axes, axes[i]) == 1, "axis {} is sliced twice", axes[i]);
    const auto selection = select(inputs, i, shape[axes[i]]);
    shape[axes[i]] = selection ? selection->count : Dim::unknown();
  }
  return {inputs[0].type, std::move(shape)};
}

std::optional<View> Slice::view(const View& input, Inputs inputs, const Shape& /*output*/) const {
  View result = input;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Selection selection = select(inputs, i, input.shape[axes[i]]).value();
    result = result.sliced(axes[i], selection.start.value(), selection.count.value(),
                           inputs[3].contents.value()[i].value());
  }
  return result;
}

ValueInfo Expand::infer(Inputs inputs) const {
  const size_t rank = length_of_list(inputs[1], "the shape");
  const Dims target = inputs[1].contents ? *inputs[1].contents : unknown_dims(rank);
  return {inputs[0].type, broadcast_shapes(inputs[0].shape, target)};
}

std::optional<View> Expand::view(const View& input, Inputs /*inputs*/, const Shape& output) const {
  return input.broadcast(output);
}

}  // namespace ferrule::ops
