#include "devices/gpu/workspace.hpp"

#include <algorithm>

#include "base/scope_exit.hpp"
#include "ops/indexing.hpp"

namespace ferrule::gpu {

DeviceWorkspace::DeviceWorkspace(std::shared_ptr<Driver> driver, bool is_profiled)
    : driver_(std::move(driver)), queue_(driver_->create_queue(is_profiled)) {}

void DeviceWorkspace::run(const Segment& segment, size_t index, const Call& call, Team& team) {
  // The caller's tensors are held until the device is done with them, and no longer.
  const ScopeExit let_go([&] {
    results_.clear();
    if (!segment.cut) downloads_.clear();
  });
  try {
    enqueue(segment, index, call, team);
  } catch (...) {
    queue_->finish();
    failure_memory_.reset();  // it may hold a failure that nobody has read
    throw;
  }
  const std::vector<Queue::Timing> timings = queue_->finish();
  for (size_t i = 0; i < timings.size(); ++i) {
    call.profile.push_back(
        profile_of(segment.steps[i], timings[i].start, timings[i].duration, call.stream));
  }
  if (can_fail_ && failure_.has_happened != 0) report_failure(segment);
  call.throw_if_cancelled();
}

void DeviceWorkspace::enqueue(const Segment& segment, size_t index, const Call& call, Team& team) {
  downloads_.clear();
  for (const Segment::Output& output : segment.outputs) {
    results_.push_back(call.allocate_output(results_.size(), output.type, output.shape));
  }
  bind(
      segment, index, [&](size_t bytes) { return driver_->allocate(bytes); },
      [&](const Buffer& buffer) { return place(buffer, call); });

  can_fail_ = false;
  Frame frame{{}, buffers_.data(), *this, team, nullptr, 0};
  for (step_ = 0; step_ < segment.steps.size(); ++step_) {
    const Step& step = segment.steps[step_];
    frame.operands = step.operands;
    concerning(*step.origin, [&] { step.run(frame); });
  }

  for (size_t i = 0; segment.cut && i < segment.cut->probes.size(); ++i) {
    const Operand& operand = segment.cut->values[segment.cut->probes[i]].operand.value();
    downloads_.push_back({address_of(operand), Tensor(operand.type, operand.shape())});
  }
  for (const auto& [source, destination] : downloads_) {
    if (destination.get_size() == 0) continue;
    const std::span<std::byte> bytes = bytes_of(destination);
    is_on_host(destination) ? queue_->download(bytes, source)
                            : queue_->copy(bytes.data(), source, bytes.size());
  }
  if (can_fail_)
    queue_->download(std::as_writable_bytes(std::span(&failure_, 1)), failure_memory_.get());
}

DevicePointer DeviceWorkspace::place(const Buffer& buffer, const Call& call) {
  const bool is_input = buffer.kind == Buffer::Kind::input;
  const Tensor& tensor = is_input ? call.inputs[buffer.position] : results_[buffer.position];
  std::vector<Block>& blocks = is_input ? inputs_ : outputs_;
  blocks.resize(std::max<size_t>(blocks.size(), buffer.position + 1));
  const DevicePointer memory = blocks[buffer.position].at_least(
      tensor.get_byte_size(), [&](size_t bytes) { return driver_->allocate(bytes); });
  if (!is_input) downloads_.push_back({memory, tensor});
  if (is_input && tensor.get_size() > 0) {
    // Even from the device, so that a plan's addresses stay the same and are aligned.
    const std::span<std::byte> bytes = bytes_of(tensor);
    is_on_host(tensor) ? queue_->upload(memory, bytes)
                       : queue_->copy(memory, bytes.data(), bytes.size());
  }
  return memory;
}

Tensor DeviceWorkspace::probe(const Operand& operand) {
  return std::ranges::find_if(downloads_,
                              [&](const Download& download) {
                                return download.source == address_of(operand) &&
                                       download.destination.get_shape() == operand.shape() &&
                                       download.destination.get_element_type() == operand.type;
                              })
      ->destination;
}

void DeviceWorkspace::launch(const Launch& launch, const Frame& frame, bool can_fail) {
  pointers_.clear();
  for (size_t i = 0; i < frame.operands.size(); ++i) pointers_.push_back(frame.data<std::byte>(i));
  if (!can_fail) return queue_->launch(launch, pointers_);

  if (!failure_memory_) {
    const Failure none;
    failure_memory_ = driver_->upload(std::as_bytes(std::span(&none, 1)));
  }
  can_fail_ = true;
  pointers_.push_back(failure_memory_.get());
  Launch numbered = launch;
  numbered.words.back() = step_;
  queue_->launch(numbered, pointers_);
}

void DeviceWorkspace::report_failure(const Segment& segment) {
  failure_memory_.reset();
  concerning(*segment.steps[failure_.step].origin, [&] {
    require(failure_.length >= 0, "integer division by zero");
    ops::fail_index(failure_.index, failure_.length);
  });
}

void add_launch(StepBuilder& steps, std::string_view name, const std::vector<Operand>& operands,
                Launch launch, bool can_fail) {
  steps.add_step(name, operands, [launch = std::move(launch), can_fail](const Frame& frame) {
    static_cast<DeviceWorkspace&>(frame.workspace).launch(launch, frame, can_fail);
  });
}

}  // namespace ferrule::gpu
