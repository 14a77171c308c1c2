#include "runtime/step_builder.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/strided_copy.hpp"
#include "base/system/memory.hpp"

namespace ferrule {
namespace {

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

// From the lowest address of a tensor that is not empty to the highest.
std::span<const std::byte> bytes_spanned(const Tensor& tensor) {
  const Interval reach = view_of(tensor).reach();
  const int64_t size = element_size(tensor.get_element_type());
  return {static_cast<const std::byte*>(tensor.data()) + reach.begin * size,
          size_t(reach.size() * size)};
}

}  // namespace

int64_t task_count(int64_t cycles, int threads) {
  constexpr int64_t tasks_per_thread = 8;
  // Work is interrupted between tasks. This many cycles are a few hundredths of a second.
  constexpr int64_t most_task_cycles = 1 << 27;
  if (const int64_t each = cycles / threads / most_task_cycles; each > tasks_per_thread)
    return each * threads;
  const int64_t affordable = cycles / kLeastTaskCycles;
  if (threads == 1 || affordable < 2) return 1;
  if (affordable < threads) return affordable;
  return std::min(affordable / threads, tasks_per_thread) * threads;
}

Operand Operand::with(View other) const {
  const int64_t shift = std::exchange(other.offset, 0) * element_size(type);
  return {type, std::move(other), {address.buffer, address.byte_offset + shift, address.block}};
}

Address StepBuilder::add_buffer(Buffer buffer, int64_t bytes) {
  segment_.buffers.push_back(buffer);
  lifetimes_.push_back({bytes, kNever, -1});
  return {next_buffer() - 1};
}

Address StepBuilder::add_constant(const void* memory) {
  return add_buffer(
      {Buffer::Kind::constant, 0, static_cast<std::byte*>(const_cast<void*>(memory))});
}

Lifetime* StepBuilder::lifetime_of(const Operand& operand) {
  if (operand.address.buffer < first_buffer_) return nullptr;
  return &lifetimes_[operand.address.buffer - first_buffer_];
}

Operand StepBuilder::allocate(element::Type type, View view) {
  const Address address =
      add_buffer({Buffer::Kind::arena}, view.reach().size() * element_size(type));
  return {type, std::move(view), address};
}

Operand StepBuilder::allocate(element::Type type, const Shape& shape, const Axes& order,
                              const std::optional<Place>& place) {
  View dense = View::dense(shape, order);
  // Runs of less than half a line would slow down all that writes or reads them.
  if (place && dense.strides[place->axis] == 1 &&
      2 * shape[place->axis] * element_size(type) >= int64_t{kCacheLine}) {
    Shape whole_shape = shape;
    whole_shape[place->axis] = place->whole_length;
    const auto [entry, is_new] = wholes_.try_emplace(place->whole);
    Operand& whole = entry->second;
    if (is_new) whole = allocate(type, View::dense(whole_shape, order));
    if (whole.shape() == whole_shape && whole.view.is_dense(order)) {
      return whole.with(whole.view.sliced(place->axis, place->start, shape[place->axis]));
    }
  }
  return allocate(type, std::move(dense));
}

Operand StepBuilder::constant(const Tensor& tensor) {
  segment_.constants.push_back(tensor.get_owner());
  Operand operand = weight(tensor);
  operand.weight = {};
  if (remote_.upload) pending_.back().is_weight = false;
  return operand;
}

Operand StepBuilder::weight(const Tensor& tensor) {
  if (remote_.upload) pending_.push_back({segment_.buffers.size(), tensor, true});
  Address address = add_constant(ferrule::address_of(tensor));
  address.block = WeightBlock::of(tensor);
  return {tensor.get_element_type(), view_of(tensor), address, tensor};
}

void StepBuilder::upload_constants() {
  for (const Pending& pending : pending_) {
    if (lifetimes_[pending.index].last_step < 0) continue;
    if (pending.tensor.get_size() == 0) {
      segment_.buffers[pending.index] = {Buffer::Kind::arena};  // any address on the device will do
      continue;
    }
    const std::span<const std::byte> bytes = bytes_spanned(pending.tensor);
    const std::byte* copy = nullptr;
    if (pending.is_weight) {
      copy = weights_.get(pending.tensor, {"as it is"}, bytes.size(),
                          [&](void* memory) { std::memcpy(memory, bytes.data(), bytes.size()); });
    } else {
      const std::shared_ptr<std::byte> memory = remote_.upload(bytes);
      copy = memory.get();
      segment_.constants.push_back(memory);
    }
    std::byte*& first = segment_.buffers[pending.index].constant;
    first = const_cast<std::byte*>(copy) + (first - bytes.data());
  }
}

Operand StepBuilder::prepared(const Tensor& weight, const WeightStore::Form& form, View view,
                              const std::function<void(void*)>& fill,
                              std::optional<element::Type> type) {
  if (!type) type = weight.get_element_type();
  const std::byte* memory = weights_.get(weight, form, view.size() * element_size(*type), fill);
  return {*type, std::move(view), add_constant(memory)};
}

Operand StepBuilder::input(size_t index, element::Type type, View view) {
  return {type, std::move(view), add_buffer({Buffer::Kind::input, static_cast<int64_t>(index)})};
}

Operand StepBuilder::unbound(element::Type type, View view) {
  return {type, std::move(view), add_buffer({Buffer::Kind::constant})};
}

Operand StepBuilder::in_order(const Operand& operand, const Axes& order) {
  const View wanted = View::dense(operand.shape(), order);
  if (operand.view.is_dense(order)) {
    Operand same = operand;
    same.view = wanted;  // differs at most on axes of length 1
    return same;
  }
  if (operand.weight) {
    return prepared(operand.weight, {"dense", order}, wanted, [&](void* memory) {
      StridedCopy(operand.type, operand.view, wanted).run(on_loan(operand.weight).data(), memory);
    });
  }
  return converted(operand, order, operand.type);
}

Operand StepBuilder::converted(const Operand& operand, const Axes& order, element::Type type) {
  const auto [entry, is_new] = copies_.try_emplace(
      {operand.address.buffer, operand.address.byte_offset, operand.view, order, type});
  if (is_new) {
    entry->second = allocate(type, View::dense(operand.shape(), order));
    copy(operand, entry->second);
  }
  return entry->second;
}

void StepBuilder::copy(const Operand& source, const Operand& destination) {
  if (source.view.size() == 0) return;
  if (remote_.copy) return remote_.copy(*this, source, destination);
  const StridedCopy copy(source.type, source.view, destination.view);
  constexpr int64_t bytes_per_cycle = 8;
  const int64_t cycles = source.view.size() * element_size(source.type) / bytes_per_cycle;
  const int64_t tasks = std::min(task_count(cycles, threads()), copy.pieces());
  add_step("copy", {source, destination}, [copy, tasks](const Frame& frame) {
    frame.team.for_each(tasks, [&](int64_t task, int /*thread*/) {
      copy.run(frame.data<void>(0), frame.data<void>(1), even_part(copy.pieces(), tasks, task));
    });
  });
}

void StepBuilder::add_step(std::string_view kernel, const std::vector<Operand>& operands,
                           std::function<void(const Frame&)> run, int64_t scratch_bytes) {
  const int64_t index = std::ssize(segment_.steps);
  Step& step = segment_.steps.emplace_back(Step{std::move(run), {}, origin_, op_, kernel, 0, 0});
  step.operands.reserve(operands.size());
  for (const Operand& operand : operands) {
    step.operands.push_back(operand.address);
    if (operand.address.block != nullptr) operand.address.block->keep();
    step.bytes += operand.view.size() * element_size(operand.type);
    if (Lifetime* lifetime = lifetime_of(operand)) {
      lifetime->first_step = std::min(lifetime->first_step, index);
      lifetime->last_step = std::max(lifetime->last_step, index);
    }
  }
  segment_.scratch_bytes = std::max(segment_.scratch_bytes, round_up(scratch_bytes, kCacheLine));
}

bool StepBuilder::is_whole_buffer(const Operand& operand) {
  const Lifetime* lifetime = lifetime_of(operand);
  return lifetime != nullptr &&
         segment_.buffers[operand.address.buffer - first_buffer_].kind == Buffer::Kind::arena &&
         operand.address.byte_offset == 0 &&
         lifetime->bytes == operand.view.size() * element_size(operand.type);
}

Segment::Output& StepBuilder::output_at(size_t index) {
  segment_.outputs.resize(std::max(segment_.outputs.size(), index + 1));
  return segment_.outputs[index];
}

void StepBuilder::output(size_t index, const Operand& operand) {
  output_at(index) = {operand.type, operand.shape()};
  const Buffer buffer{Buffer::Kind::output, static_cast<int64_t>(index)};
  if (is_whole_buffer(operand) && operand.view.is_dense()) {
    segment_.buffers[operand.address.buffer - first_buffer_] = buffer;
  } else {
    copy(operand, {operand.type, View::dense(operand.shape()), add_buffer(buffer)});
  }
}

void StepBuilder::grown_output(size_t index, const Operand& operand) {
  output_at(index) = {operand.type, operand.shape(), true};
}

void StepBuilder::deliver(const Operand& result, const Operand& place, size_t first_step) {
  if (!is_whole_buffer(result) || !result.view.is_dense(place.view.order()) ||
      std::cmp_less(lifetime_of(result)->first_step, first_step)) {
    return copy(result, place);
  }
  const size_t buffer = result.address.buffer;
  segment_.buffers[buffer - first_buffer_] = {Buffer::Kind::alias,
                                              static_cast<int64_t>(place.address.buffer)};
  // How long it lasts is no longer up to this segment.
  std::erase_if(copies_, [&](const auto& entry) { return entry.second.address.buffer == buffer; });
}

void StepBuilder::keep(const Operand& operand) {
  if (operand.address.block != nullptr) operand.address.block->keep();
  if (Lifetime* lifetime = lifetime_of(operand)) lifetime->last_step = kNever;
}

Segment StepBuilder::finish() && {
  upload_constants();
  std::vector<Lifetime> blocks;
  std::vector<Buffer*> tenants;
  for (size_t i = 0; i < lifetimes_.size(); ++i) {
    if (segment_.buffers[i].kind != Buffer::Kind::arena) continue;
    blocks.push_back(lifetimes_[i]);
    tenants.push_back(&segment_.buffers[i]);
  }
  const Placement placement = place_in_arena(blocks);
  for (size_t i = 0; i < tenants.size(); ++i) tenants[i]->position = placement.offsets[i];
  segment_.arena_bytes = placement.total_bytes;
  return std::move(segment_);
}

}  // namespace ferrule
