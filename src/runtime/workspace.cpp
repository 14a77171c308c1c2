#include "runtime/workspace.hpp"

#include <chrono>

namespace ferrule {
namespace {

class HostWorkspace final : public Workspace {
 public:
  explicit HostWorkspace(bool is_profiled) : is_profiled_(is_profiled) {}

  void run(const Segment& segment, size_t index, const Call& call, Team& team) override {
    outputs_.clear();
    for (const auto& [type, shape] : segment.outputs) {
      outputs_.push_back(call.allocate_output(outputs_.size(), type, shape).data());
    }
    bind(segment, index, allocate_pages, [&](const Buffer& buffer) {
      const bool is_input = buffer.kind == Buffer::Kind::input;
      return static_cast<std::byte*>(is_input ? call.inputs[buffer.position].data()
                                              : outputs_[buffer.position]);
    });

    using Clock = std::chrono::steady_clock;
    std::byte* scratch =
        scratch_.at_least(segment.scratch_bytes * (team.size() + 1), allocate_pages);
    Frame frame{{}, buffers_.data(), *this, team, scratch, size_t(segment.scratch_bytes)};
    for (const Step& step : segment.steps) {
      call.throw_if_cancelled();
      frame.operands = step.operands;
      const auto start = is_profiled_ ? Clock::now() : Clock::time_point();
      try {
        step.run(frame);
      } catch (const Error& error) {
        fail("{}: {}", step.origin->describe(), error.what());
      }
      if (is_profiled_)
        call.profile.push_back(profile_of(step, start, Clock::now() - start, call.stream));
    }
  }

  Tensor probe(const Operand& operand) override {
    return {operand.type, operand.shape(), address_of(operand)};
  }

 private:
  bool is_profiled_;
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

}  // namespace ferrule
