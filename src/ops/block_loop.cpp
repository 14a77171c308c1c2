#include "ops/block_loop.hpp"

#include "base/dispatch.hpp"
#include "base/tensor_access.hpp"

namespace ferrule::ops {
namespace {

// Three buffers and a block of the output fit the first level of cache.
constexpr int64_t kBufferBytes = 4096;

}  // namespace

BlockLoop::BlockLoop(Function function, element::Type output_type)
    : function_(std::move(function)),
      output_bytes_(element_size(output_type)),
      block_size_(kBufferBytes) {}

void BlockLoop::add_input(element::Type type, const View& view) {
  readers_.push_back({type, element_size(type), {view}});
  block_size_ = std::min(block_size_, kBufferBytes / element_size(type));
}

const void* BlockLoop::Reader::read(const void* data, Interval elements, void* buffer) const {
  const int64_t step = loop.steps()[0];
  if (step == 1 && elements.begin % loop.run_length() + elements.size() <= loop.run_length()) {
    return static_cast<const std::byte*>(data) + loop.offsets_at(elements.begin)[0] * element_bytes;
  }
  visit_bits(type, [&]<class T> {
    T* next = static_cast<T*>(buffer);
    loop.for_each_run(elements, [&](const StridedLoop::Offsets& offsets, int64_t count) {
      const T* from = static_cast<const T*>(data) + offsets[0];
      if (step == 0) {
        std::fill_n(next, count, *from);
      } else {
        for (int64_t i = 0; i < count; ++i) next[i] = from[i * step];
      }
      next += count;
    });
  });
  return buffer;
}

void BlockLoop::run(const Arguments& inputs, void* output, Interval elements) const {
  alignas(64) std::array<std::array<std::byte, kBufferBytes>, std::tuple_size_v<Arguments>> buffers;
  Arguments blocks{};
  for (int64_t first = elements.begin; first < elements.end; first += block_size_) {
    const Interval block{first, std::min(first + block_size_, elements.end)};
    for (size_t i = 0; i < readers_.size(); ++i) {
      if (first != elements.begin && readers_[i].is_uniform()) continue;
      blocks[i] = readers_[i].read(inputs[i], block, buffers[i].data());
    }
    function_(blocks, static_cast<std::byte*>(output) + first * output_bytes_, block.size());
  }
}

}  // namespace ferrule::ops
