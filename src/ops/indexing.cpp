#include "ops/indexing.hpp"

#include <algorithm>
#include <utility>

#include "base/dispatch.hpp"
#include "base/strided_loop.hpp"
#include "ops/checks.hpp"
#include "ops/lanes.hpp"

namespace ferrule::ops {
namespace {

// The runs of the data that indices address, in the indices' order.
struct Blocks {
  std::vector<int64_t> starts;
  int64_t size = 1;
};

void require_indices(const ValueInfo& indices) {
  require(indices.type == element::i64, "the indices are {}, not integers", indices.type);
}

void require_elementwise_indices(const ValueInfo& data, const ValueInfo& indices, int64_t axis) {
  require_indices(indices);
  require_axis(axis, data);
  bool fits = indices.rank() == data.rank();
  for (int64_t i = 0; fits && i < std::ssize(data.shape); ++i) {
    const Dim spare = data.shape[i] - indices.shape[i];
    fits = i == axis || !spare.is_constant() || spare.value() >= 0;
  }
  require(fits, "the indices {} do not fit within the data {}", indices.shape, data.shape);
}

Blocks address_elements(const Array& data, const Array& indices, int64_t axis) {
  View lanes{indices.view().shape, data.view().strides};
  const int64_t stride = std::exchange(lanes.strides[axis], 0);
  const int64_t* index = indices.data<int64_t>();
  Blocks blocks;
  blocks.starts.reserve(indices.size());
  StridedLoop{lanes}.for_each([&](const StridedLoop::Offsets& lane) {
    blocks.starts.push_back(lane[0] + position_of(*index++, data.shape[axis]) * stride);
  });
  return blocks;
}

// The shape of all the blocks that rows of indices address.
Dims addressed_shape(const ValueInfo& data, const ValueInfo& indices, int64_t batch_rank) {
  require_indices(indices);
  require_axis(batch_rank, indices);
  require(indices.shape.back().is_constant(), "the indices' last axis must have a fixed length");
  const int64_t depth = indices.shape.back().value();
  require(depth <= std::ssize(data.shape) - batch_rank &&
              std::equal(data.shape.begin(), data.shape.begin() + batch_rank, indices.shape.begin(),
                         may_equal),
          "the indices {} do not suit the data {}", indices.shape, data.shape);
  Dims shape(indices.shape.begin(), indices.shape.end() - 1);
  shape.insert(shape.end(), data.shape.begin() + batch_rank + depth, data.shape.end());
  return shape;
}

Blocks address_rows(const Array& data, const Array& indices, int64_t batch_rank) {
  const auto addressed = data.shape.subspan(batch_rank, indices.shape.back());
  const int64_t rows_per_batch = indices.size(batch_rank, indices.rank() - 1);
  const int64_t* index = indices.data<int64_t>();
  Blocks blocks{std::vector<int64_t>(indices.size(0, indices.rank() - 1)),
                data.size(batch_rank + addressed.size(), data.rank())};
  for (int64_t row = 0; row < std::ssize(blocks.starts); ++row) {
    int64_t block = row / rows_per_batch;
    for (const int64_t length : addressed) block = block * length + position_of(*index++, length);
    blocks.starts[row] = block * blocks.size;
  }
  return blocks;
}

template <class T>
void copy_block(const T* source, int64_t size, T* destination) {
  if (size == 1) {
    *destination = *source;  // a call to memmove would cost ten times as much
  } else {
    std::copy_n(source, size, destination);
  }
}

void gather(const Array& data, const Blocks& blocks, const Array& output) {
  visit_bits(data.type, [&]<class T> {
    T* next = output.data<T>();
    for (const int64_t start : blocks.starts) {
      copy_block(data.data<T>() + start, blocks.size, next);
      next += blocks.size;
    }
  });
}

void require_updates(Inputs inputs, const Dims& shape) {
  const ValueInfo& updates = inputs[2];
  require(updates.type == inputs[0].type && std::ranges::equal(updates.shape, shape, may_equal),
          "the updates must be {} {}, not {} {}", inputs[0].type, shape, updates.type,
          updates.shape);
}

void scatter(Arrays inputs, const Blocks& blocks, ScatterReduction reduction, const Array& output) {
  visit_bits(output.type, [&]<class T> {
    std::copy_n(inputs[0].data<T>(), output.size(), output.data<T>());
    T* update = inputs[2].data<T>();
    for (const int64_t start : blocks.starts) {
      T* target = output.data<T>() + start;
      if (reduction) {
        const auto block = [&](T* first) { return Array{output.type, {&blocks.size, 1}, first}; };
        Binary{*reduction}.evaluate(std::array{block(target), block(update)},
                                    std::array{block(target)});
      } else {
        copy_block(update, blocks.size, target);
      }
      update += blocks.size;
    }
  });
}

}  // namespace

ValueInfo Gather::infer(Inputs inputs) const {
  const ValueInfo &data = inputs[0], &indices = inputs[1];
  require_indices(indices);
  require_axis(axis, data);
  Dims shape = data.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return {data.type, std::move(shape)};
}

void Gather::evaluate(Arrays inputs, Arrays outputs) const {
  const Lanes lanes(inputs[0], axis);
  const std::span indices(inputs[1].data<int64_t>(), inputs[1].size());
  visit_bits(inputs[0].type, [&]<class T> {
    T* next = outputs[0].data<T>();
    for (int64_t outer = 0; outer < lanes.outer; ++outer) {
      const T* rows = inputs[0].data<T>() + outer * lanes.length * lanes.inner;
      for (const int64_t index : indices) {
        copy_block(rows + position_of(index, lanes.length) * lanes.inner, lanes.inner, next);
        next += lanes.inner;
      }
    }
  });
}

ValueInfo GatherElements::infer(Inputs inputs) const {
  require_elementwise_indices(inputs[0], inputs[1], axis);
  return {inputs[0].type, inputs[1].shape};
}

void GatherElements::evaluate(Arrays inputs, Arrays outputs) const {
  gather(inputs[0], address_elements(inputs[0], inputs[1], axis), outputs[0]);
}

ValueInfo GatherND::infer(Inputs inputs) const {
  return {inputs[0].type, addressed_shape(inputs[0], inputs[1], batch_rank)};
}

void GatherND::evaluate(Arrays inputs, Arrays outputs) const {
  gather(inputs[0], address_rows(inputs[0], inputs[1], batch_rank), outputs[0]);
}

ValueInfo ScatterElements::infer(Inputs inputs) const {
  require_elementwise_indices(inputs[0], inputs[1], axis);
  require_updates(inputs, inputs[1].shape);
  return {inputs[0].type, inputs[0].shape};
}

void ScatterElements::evaluate(Arrays inputs, Arrays outputs) const {
  scatter(inputs, address_elements(inputs[0], inputs[1], axis), reduction, outputs[0]);
}

ValueInfo ScatterND::infer(Inputs inputs) const {
  require_updates(inputs, addressed_shape(inputs[0], inputs[1], 0));
  return {inputs[0].type, inputs[0].shape};
}

void ScatterND::evaluate(Arrays inputs, Arrays outputs) const {
  scatter(inputs, address_rows(inputs[0], inputs[1], 0), reduction, outputs[0]);
}

}  // namespace ferrule::ops
