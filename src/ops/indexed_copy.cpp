#include "ops/indexed_copy.hpp"

#include <cstring>

#include "base/dispatch.hpp"

namespace ferrule::ops {
namespace {

// The axes of each, one after the other.
View joined(std::initializer_list<View> parts) {
  View whole;
  for (const View& part : parts) {
    whole.shape.insert(whole.shape.end(), part.shape.begin(), part.shape.end());
    whole.strides.insert(whole.strides.end(), part.strides.begin(), part.strides.end());
  }
  return whole;
}

// The same shape, all of it one element.
View unmoving(const View& view) { return {view.shape, Strides(view.rank())}; }

template <class T>
void copy_block(const T* from, int64_t from_step, T* to, int64_t to_step, int64_t count) {
  constexpr int64_t worth_a_call = 8;
  if (count >= worth_a_call && from_step == 1 && to_step == 1) {
    std::memcpy(to, from, count * sizeof(T));
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
  }
}

}  // namespace

Addresses addresses_of(const Gather& op, const View& data, const View& indices) {
  const View before = data.axes(0, op.axis), after = data.axes(op.axis + 1, data.rank());
  return {joined({before, unmoving(indices), after}),
          joined({unmoving(before), indices, unmoving(after)}), data.axes(op.axis, op.axis + 1)};
}

Addresses addresses_of(const GatherElements& op, const View& data, const View& indices) {
  View origins{indices.shape, data.strides};
  origins.strides[op.axis] = 0;
  return {origins, indices, data.axes(op.axis, op.axis + 1)};
}

Addresses addresses_of(const GatherND& op, const View& data, const View& indices) {
  const int64_t first_in_block = op.batch_rank + indices.shape.back();
  const View rows = indices.axes(0, indices.rank() - 1);
  const View block = data.axes(first_in_block, data.rank());
  return {
      joined({data.axes(0, op.batch_rank), unmoving(rows.axes(op.batch_rank, rows.rank())), block}),
      joined({rows, unmoving(block)}), data.axes(op.batch_rank, first_in_block),
      indices.strides.back()};
}

DenseFunction dense_function(ScatterReduction reduction, element::Type type) {
  return reduction ? dense_function(Binary{*reduction}, type) : nullptr;
}

IndexedCopy::IndexedCopy(element::Type type, Addresses addresses, const View& items)
    : type_(type),
      blocks_{addresses.origins, addresses.indices, items},
      steps_in_block_(blocks_.steps()),
      indexed_axes_(std::move(addresses.indexed_axes)),
      index_stride_(addresses.index_stride) {
  if (steps_in_block_[kIndices] != 0) return;
  block_size_ = blocks_.run_length();
  blocks_ = blocks_.over_runs();
}

void IndexedCopy::for_each_block(const int64_t* indices, Interval blocks, auto move) const {
  const auto offset_of = [&](const int64_t* index) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < indexed_axes_.rank(); ++axis, index += index_stride_) {
      offset += position_of(*index, indexed_axes_.shape[axis]) * indexed_axes_.strides[axis];
    }
    return offset;
  };
  const auto walk = [&](auto find, auto size) {
    const StridedLoop::Offsets steps = blocks_.steps();
    blocks_.for_each_run(blocks, [=](const StridedLoop::Offsets offsets, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t place = offsets[kOrigins] + i * steps[kOrigins] +
                              find(indices + offsets[kIndices] + i * steps[kIndices]);
        move(place, offsets[kItems] + i * steps[kItems], size);
      }
    });
  };
  if (block_size_ != 1 || indexed_axes_.rank() != 1) return walk(offset_of, block_size_);
  // Single elements along one axis are common, and have no time for inner loops.
  const int64_t length = indexed_axes_.shape[0], stride = indexed_axes_.strides[0];
  walk([=](const int64_t* index) { return position_of(*index, length) * stride; },
       std::integral_constant<int64_t, 1>());
}

void IndexedCopy::gather(const void* data, const int64_t* indices, void* items,
                         Interval blocks) const {
  const int64_t data_step = steps_in_block_[kOrigins], item_step = steps_in_block_[kItems];
  visit_bits(type_, [&]<class T> {
    for_each_block(indices, blocks, [=](int64_t place, int64_t item, int64_t count) {
      copy_block(static_cast<const T*>(data) + place, data_step, static_cast<T*>(items) + item,
                 item_step, count);
    });
  });
}

void IndexedCopy::scatter(void* data, const int64_t* indices, const void* items,
                          DenseFunction reduction, Interval offsets) const {
  const int64_t data_step = steps_in_block_[kOrigins], item_step = steps_in_block_[kItems];
  visit_bits(type_, [&]<class T> {
    for_each_block(indices, {0, block_count()}, [=](int64_t place, int64_t item, int64_t count) {
      if (place < offsets.begin || place >= offsets.end) return;
      T* to = static_cast<T*>(data) + place;
      const T* from = static_cast<const T*>(items) + item;
      if (reduction == nullptr) return copy_block(from, item_step, to, data_step, count);
      const int64_t adjacent = data_step == 1 && item_step == 1 ? count : 1;
      for (int64_t i = 0; i < count; i += adjacent) {
        reduction({to + i * data_step, from + i * item_step}, to + i * data_step, adjacent);
      }
    });
  });
}

}  // namespace ferrule::ops
