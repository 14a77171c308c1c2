#include "runtime/workspace.hpp"

#include <chrono>

#include "base/checkpoints.hpp"

namespace ferrule {
namespace {

// A small model, or one of a thousand stages, is not worth a mapping and its page tables.
std::shared_ptr<std::byte> allocate_block(size_t bytes) {
  constexpr size_t least_mapping = 128 << 10;  // as malloc's own
  return bytes < least_mapping ? allocate(bytes) : allocate_pages(bytes);
}

class HostWorkspace final : public Workspace {
 public:
  explicit HostWorkspace(bool is_profiled) : is_profiled_(is_profiled) {}

  void run(const Segment& segment, size_t index, const Call& call, Team& team) override {
    call_ = &call;
    outputs_.clear();
    for (const auto& [type, shape, is_grown] : segment.outputs) {
      outputs_.push_back(is_grown ? nullptr
                                  : call.allocate_output(outputs_.size(), type, shape).data());
    }
    const auto place = [&](const Buffer& buffer) {
      const bool is_input = buffer.kind == Buffer::Kind::input;
      return static_cast<std::byte*>(is_input ? call.inputs[buffer.position].data()
                                              : outputs_[buffer.position]);
    };
    const Segment& main = segment.outline ? *segment.outline : segment;
    bind(main, index, allocate_block, place);
    if (segment.outline) bind(segment, index + 1, allocate_block, place);

    const int64_t scratch_bytes = std::max(main.scratch_bytes, segment.scratch_bytes);
    std::byte* scratch = scratch_.at_least(scratch_bytes * (team.size() + 1), allocate_block);
    Frame frame{{}, buffers_.data(), *this, team, scratch, size_t(scratch_bytes)};
    size_t gap = 0, filled = 0;
    for (const Step& step : main.steps) {
      if (step.run) {
        run(step, frame);
        continue;
      }
      for (const size_t end = segment.gap_ends[gap++]; filled < end; ++filled) {
        run(segment.steps[filled], frame);
      }
    }
  }

  void grow(Address address, const KvCache& cache, int64_t length, bool keeps_past) {
    buffers_[address.buffer] =
        static_cast<std::byte*>(call_->grow(cache, length, keeps_past).data());
  }

  Tensor probe(const Operand& operand) override {
    return {operand.type, operand.shape(), address_of(operand)};
  }

 private:
  void run(const Step& step, Frame& frame) {
    using Clock = std::chrono::steady_clock;
    call_->throw_if_cancelled();
    checkpoints_.before(step.bytes);
    frame.operands = step.operands;
    const auto start = is_profiled_ ? Clock::now() : Clock::time_point();
    concerning(*step.origin, [&] { step.run(frame); });
    if (is_profiled_)
      call_->profile.push_back(profile_of(step, start, Clock::now() - start, call_->stream));
  }

  bool is_profiled_;
  const Call* call_ = nullptr;
  Checkpoints checkpoints_;
  Block scratch_;
  std::vector<void*> outputs_;
};

}  // namespace

ProfilingInfo profile_of(const Step& step, std::chrono::steady_clock::time_point start,
                         std::chrono::nanoseconds time, int stream) {
  return {step.origin->name,
          std::string(step.op),
          std::string(step.kernel),
          time,
          step.flops,
          step.bytes,
          start,
          stream};
}

std::unique_ptr<Workspace> make_host_workspace(bool is_profiled) {
  return std::make_unique<HostWorkspace>(is_profiled);
}

void grow_first_operand(const Frame& frame, const KvCache& cache, int64_t length, bool keeps_past) {
  static_cast<HostWorkspace&>(frame.workspace).grow(frame.operands[0], cache, length, keeps_past);
}

}  // namespace ferrule
