#include "ops/indexing.hpp"

#include <algorithm>
#include <cstring>

#include "ops/checks.hpp"
#include "ops/indexed_copy.hpp"

namespace ferrule::ops {
namespace {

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

// The shape of all the blocks that rows of indices address.
Dims addressed_shape(const ValueInfo& data, const ValueInfo& indices, int64_t batch_rank) {
  require_indices(indices);
  require_axis(batch_rank, indices);
  const int64_t depth = indices.shape.back().value();
  require(depth <= std::ssize(data.shape) - batch_rank &&
              std::equal(data.shape.begin(), data.shape.begin() + batch_rank, indices.shape.begin(),
                         may_equal),
          "the indices {} do not suit the data {}", indices.shape, data.shape);
  Dims shape(indices.shape.begin(), indices.shape.end() - 1);
  shape.insert(shape.end(), data.shape.begin() + batch_rank + depth, data.shape.end());
  return shape;
}

void require_updates(Inputs inputs, const Dims& shape) {
  const ValueInfo& updates = inputs[2];
  require(updates.type == inputs[0].type && std::ranges::equal(updates.shape, shape, may_equal),
          "the updates must be {} {}, not {} {}", inputs[0].type, shape, updates.type,
          updates.shape);
}

void gather(const auto& op, Arrays inputs, const Array& output) {
  const IndexedCopy copy(output.type, addresses_of(op, inputs[0].view(), inputs[1].view()),
                         output.view());
  copy.gather(inputs[0].address, inputs[1].data<int64_t>(), output.address,
              {0, copy.block_count()});
}

// `inverse` is the gather that would read the updates back.
void scatter(const auto& inverse, ScatterReduction reduction, Arrays inputs, const Array& output) {
  std::memcpy(output.address, inputs[0].address, output.size() * element::size_of(output.type));
  IndexedCopy(output.type, addresses_of(inverse, output.view(), inputs[1].view()), inputs[2].view())
      .scatter(output.address, inputs[1].data<int64_t>(), inputs[2].address,
               dense_function(reduction, output.type), {0, output.size()});
}

}  // namespace

void fail_index(int64_t index, int64_t length) {
  fail("index {} is out of range for an axis of length {}", index, length);
}

ValueInfo Gather::infer(Inputs inputs) const {
  const ValueInfo &data = inputs[0], &indices = inputs[1];
  require_indices(indices);
  require_axis(axis, data);
  Dims shape = data.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return {data.type, std::move(shape)};
}

void Gather::evaluate(Arrays inputs, Arrays outputs) const { gather(*this, inputs, outputs[0]); }

ValueInfo GatherElements::infer(Inputs inputs) const {
  require_elementwise_indices(inputs[0], inputs[1], axis);
  return {inputs[0].type, inputs[1].shape};
}

void GatherElements::evaluate(Arrays inputs, Arrays outputs) const {
  gather(*this, inputs, outputs[0]);
}

ValueInfo GatherND::infer(Inputs inputs) const {
  return {inputs[0].type, addressed_shape(inputs[0], inputs[1], batch_rank)};
}

void GatherND::evaluate(Arrays inputs, Arrays outputs) const { gather(*this, inputs, outputs[0]); }

ValueInfo ScatterElements::infer(Inputs inputs) const {
  require_elementwise_indices(inputs[0], inputs[1], axis);
  require_updates(inputs, inputs[1].shape);
  return {inputs[0].type, inputs[0].shape};
}

void ScatterElements::evaluate(Arrays inputs, Arrays outputs) const {
  scatter(GatherElements{axis}, reduction, inputs, outputs[0]);
}

ValueInfo ScatterND::infer(Inputs inputs) const {
  require_updates(inputs, addressed_shape(inputs[0], inputs[1], 0));
  return {inputs[0].type, inputs[0].shape};
}

void ScatterND::evaluate(Arrays inputs, Arrays outputs) const {
  scatter(GatherND{}, reduction, inputs, outputs[0]);
}

}  // namespace ferrule::ops
