#include "runtime/planned_program.hpp"

#include <algorithm>
#include <chrono>

#include "base/memory.hpp"
#include "config/properties.hpp"

namespace ferrule {
namespace {

// A plan takes about 100 KB and well under a millisecond to make again.
constexpr size_t kMaxSegments = 128;

void append_bytes(std::string& key, const void* data, size_t bytes) {
  key.append(static_cast<const char*>(data), bytes);
}

void append_shape(std::string& key, const Shape& shape) {
  append_bytes(key, shape.data(), shape.size() * sizeof(int64_t));
}

/// Memory that only grows, and keeps nothing when it does.
class Block {
 public:
  std::byte* at_least(size_t bytes) {
    if (bytes > size_ || !memory_) {
      // With room to spare, so that inputs that creep up in size do not each fault in new pages.
      const size_t size = bytes + bytes / 2;
      memory_.reset();
      size_ = 0;
      memory_ = allocate_pages(size);
      size_ = size;
    }
    return memory_.get();
  }

 private:
  std::shared_ptr<std::byte> memory_;
  size_t size_ = 0;
};

}  // namespace

/// The memory of one inference.
class PlannedProgram::Workspace {
 public:
  std::vector<Block> arenas;  // by segment
  Block scratch;
  std::vector<std::byte*> buffers;
};

class PlannedProgram::Run final : public Execution {
 public:
  explicit Run(const PlannedProgram& program)
      : program_(program), is_profiled_(program.properties_.at(keys::kPerfCount).as<bool>()) {}

  void run(const Call& call) override {
    // A run that throws drops its workspace, and the next makes another.
    std::unique_ptr<Workspace> workspace = program_.take_workspace();
    workspace->buffers.clear();
    for (size_t index = 0;; ++index) {
      const Segment& segment = index == 0 ? first_segment(call) : next_segment(index, *workspace);
      bind_buffers(segment, index, call, *workspace);
      run_steps(segment, call, *workspace);
      if (!segment.cut) break;
    }
    program_.return_workspace(std::move(workspace));
  }

 private:
  const Segment& first_segment(const Call& call) {
    key_.clear();
    for (const Tensor& input : call.inputs) append_shape(key_, input.get_shape());
    return segment_for_key(0, [&](Team& team) {
      std::vector<Shape> shapes;
      for (const Tensor& input : call.inputs) shapes.push_back(input.get_shape());
      return program_.planner_.plan(shapes, team);
    });
  }

  const Segment& next_segment(size_t index, const Workspace& workspace) {
    const Segment::Cut& cut = recent_[index - 1].second->cut.value();
    std::vector<Tensor> probes;
    key_ += '|';  // a probe may be empty
    for (const size_t probe : cut.probes) {
      const Operand& operand = cut.values[probe].operand.value();
      std::byte* data = workspace.buffers[operand.address.buffer] + operand.address.byte_offset;
      append_bytes(key_, data,
                   probes.emplace_back(operand.type, operand.shape(), data).get_byte_size());
    }
    return segment_for_key(index,
                           [&](Team& team) { return program_.planner_.resume(cut, probes, team); });
  }

  const Segment& segment_for_key(size_t index, const auto& plan) {
    if (index == recent_.size()) recent_.emplace_back();
    auto& [key, segment] = recent_[index];
    if (!segment || key != key_) {
      segment = program_.find_or_plan(key_, plan);
      key = key_;
    }
    return *segment;
  }

  void bind_buffers(const Segment& segment, size_t index, const Call& call, Workspace& workspace) {
    if (index == workspace.arenas.size()) workspace.arenas.emplace_back();
    std::byte* arena = workspace.arenas[index].at_least(segment.arena_bytes);
    outputs_.clear();
    for (const auto& [type, shape] : segment.outputs) {
      outputs_.push_back(call.allocate_output(outputs_.size(), type, shape).data());
    }
    const auto locate = [&](const Buffer& buffer) -> void* {
      switch (buffer.kind) {
        case Buffer::Kind::arena: return arena + buffer.position;
        case Buffer::Kind::input: return call.inputs[buffer.position].data();
        case Buffer::Kind::output: return outputs_[buffer.position];
        default: return buffer.constant;
      }
    };
    for (const Buffer& buffer : segment.buffers) {
      workspace.buffers.push_back(static_cast<std::byte*>(locate(buffer)));
    }
  }

  void run_steps(const Segment& segment, const Call& call, Workspace& workspace) const {
    using Clock = std::chrono::steady_clock;
    Team team(*program_.pool_);
    std::byte* scratch = workspace.scratch.at_least(segment.scratch_bytes * (team.size() + 1));
    Frame frame{{}, workspace.buffers.data(), team, scratch, size_t(segment.scratch_bytes)};
    for (const Step& step : segment.steps) {
      require(!call.is_cancelled.load(std::memory_order_relaxed), "the inference was cancelled");
      frame.operands = step.operands;
      const auto start = is_profiled_ ? Clock::now() : Clock::time_point();
      try {
        step.run(frame);
      } catch (const Error& error) {
        fail("{}: {}", step.origin->describe(), error.what());
      }
      if (is_profiled_) call.profile.push_back(describe(step, Clock::now() - start));
    }
  }

  static ProfilingInfo describe(const Step& step, std::chrono::nanoseconds time) {
    return {step.origin->name, std::string(step.op), std::string(step.kernel), time, step.flops,
            step.bytes};
  }

  const PlannedProgram& program_;
  bool is_profiled_;
  Key key_;
  /// The segments of the last run: a request that keeps its shapes never takes the planning lock.
  std::vector<std::pair<Key, SegmentPointer>> recent_;
  std::vector<void*> outputs_;
};

PlannedProgram::PlannedProgram(std::unique_ptr<Graph> graph, NodePlanner plan_node,
                               std::shared_ptr<ThreadPool> pool, AnyMap properties)
    : graph_(std::move(graph)),
      pool_(std::move(pool)),
      properties_(std::move(properties)),
      planner_(*graph_, std::move(plan_node)) {
  Key key;
  std::vector<Shape> shapes;
  for (const Value input : graph_->inputs()) {
    if (!is_static(input.shape())) return;
    append_shape(key, shapes.emplace_back(to_shape(input.shape())));
  }
  find_or_plan(key, [&](Team& team) { return planner_.plan(shapes, team); });
}

PlannedProgram::~PlannedProgram() = default;

std::unique_ptr<Execution> PlannedProgram::create_execution() const {
  return std::make_unique<Run>(*this);
}

PlannedProgram::SegmentPointer PlannedProgram::find_or_plan(
    const Key& key, const std::function<Segment(Team&)>& plan) const {
  const std::lock_guard lock(planning_mutex_);
  const auto found =
      std::ranges::find(segments_, key, [](auto& entry) -> auto& { return entry.first; });
  if (found != segments_.end()) {
    segments_.splice(segments_.begin(), segments_, found);
  } else {
    Team team(*pool_);
    segments_.emplace_front(key, std::make_shared<const Segment>(plan(team)));
    if (segments_.size() > kMaxSegments) segments_.pop_back();
  }
  return segments_.front().second;
}

std::unique_ptr<PlannedProgram::Workspace> PlannedProgram::take_workspace() const {
  const std::lock_guard lock(workspace_mutex_);
  if (idle_workspaces_.empty()) return std::make_unique<Workspace>();
  std::unique_ptr<Workspace> workspace = std::move(idle_workspaces_.back());
  idle_workspaces_.pop_back();
  return workspace;
}

void PlannedProgram::return_workspace(std::unique_ptr<Workspace> workspace) const {
  const std::lock_guard lock(workspace_mutex_);
  idle_workspaces_.push_back(std::move(workspace));
}

}  // namespace ferrule
