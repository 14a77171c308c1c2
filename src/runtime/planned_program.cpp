#include "runtime/planned_program.hpp"

#include <algorithm>
#include <chrono>

#include "base/memory.hpp"

namespace ferrule {
namespace {

// Making one again takes half a millisecond for MiniLM, and one for BERT-base.
constexpr size_t kMaxSegments = 128;

void append_bytes(std::string& key, const void* data, size_t bytes) {
  key.append(static_cast<const char*>(data), bytes);
}

void start_key(std::string& key, const ThreadPool& pool) {
  const int threads = pool.size();
  key.clear();
  append_bytes(key, &threads, sizeof threads);
}

void append_shape(std::string& key, const Shape& shape) {
  append_bytes(key, shape.data(), shape.size() * sizeof(int64_t));
}

// A stream's own thread takes its pool's first seat.
std::vector<CpuList> first_seats(const std::vector<std::shared_ptr<ThreadPool>>& pools) {
  std::vector<CpuList> seats(pools.size());
  std::ranges::transform(pools, seats.begin(),
                         [](const auto& pool) { return pool->seats().front(); });
  return seats;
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

/// What one stream has to itself.
struct alignas(kCacheLine) PlannedProgram::Workspace {
  std::shared_ptr<ThreadPool> pool;
  std::vector<Block> arenas;  // by segment
  Block scratch;
  std::vector<std::byte*> buffers;
};

class PlannedProgram::Run final : public Execution {
 public:
  explicit Run(const PlannedProgram& program)
      : program_(program), is_profiled_(program.settings_.get(enable_profiling)) {}

  void run(const Call& call) override {
    call.throw_if_cancelled();
    Workspace& workspace = program_.workspaces_[call.stream];
    workspace.buffers.clear();
    for (size_t index = 0;; ++index) {
      const Segment& segment =
          index == 0 ? first_segment(call, *workspace.pool) : next_segment(index, workspace);
      bind_buffers(segment, index, call, workspace);
      run_steps(segment, call, workspace);
      if (!segment.cut) break;
    }
  }

 private:
  const Segment& first_segment(const Call& call, ThreadPool& pool) {
    start_key(key_, pool);
    for (const Tensor& input : call.inputs) append_shape(key_, input.get_shape());
    return segment_for_key(0, pool, [&](Team& team) {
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
    return segment_for_key(index, *workspace.pool,
                           [&](Team& team) { return program_.planner_.resume(cut, probes, team); });
  }

  const Segment& segment_for_key(size_t index, ThreadPool& pool, const auto& plan) {
    if (index == recent_.size()) recent_.emplace_back();
    auto& [key, segment] = recent_[index];
    if (!segment || key != key_) {
      segment = program_.find_or_plan(key_, pool, plan);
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
    Team team(*workspace.pool);
    std::byte* scratch = workspace.scratch.at_least(segment.scratch_bytes * (team.size() + 1));
    Frame frame{{}, workspace.buffers.data(), team, scratch, size_t(segment.scratch_bytes)};
    for (const Step& step : segment.steps) {
      call.throw_if_cancelled();
      frame.operands = step.operands;
      const auto start = is_profiled_ ? Clock::now() : Clock::time_point();
      try {
        step.run(frame);
      } catch (const Error& error) {
        fail("{}: {}", step.origin->describe(), error.what());
      }
      if (!is_profiled_) continue;
      const auto time = Clock::now() - start;
      call.profile.push_back({step.origin->name, std::string(step.op), std::string(step.kernel),
                              time, step.flops, step.bytes, start, call.stream});
    }
  }

  const PlannedProgram& program_;
  bool is_profiled_;
  Key key_;
  /// The segments of the last run: a request that keeps its shapes never takes the planning lock.
  std::vector<std::pair<Key, SegmentPointer>> recent_;
  std::vector<void*> outputs_;
};

PlannedProgram::PlannedProgram(const Graph& graph, Backend backend,
                               const std::vector<std::shared_ptr<ThreadPool>>& pools,
                               Settings settings)
    : backend_(std::move(backend)),
      graph_(backend_.prepare(graph)),
      settings_(std::move(settings)),
      planner_(*graph_, backend_.plan_node),
      streams_(first_seats(pools)) {
  for (const auto& pool : pools) workspaces_.push_back({pool});
  Key key;
  start_key(key, *pools.front());
  std::vector<Shape> shapes;
  for (const Value input : graph_->inputs()) {
    if (!is_static(input.shape())) return;
    append_shape(key, shapes.emplace_back(to_shape(input.shape())));
  }
  find_or_plan(key, *pools.front(), [&](Team& team) { return planner_.plan(shapes, team); });
}

PlannedProgram::~PlannedProgram() = default;

std::unique_ptr<Execution> PlannedProgram::create_execution() const {
  return std::make_unique<Run>(*this);
}

std::unique_ptr<Program> PlannedProgram::compile_alike(const Graph& graph) const {
  std::vector<std::shared_ptr<ThreadPool>> pools(workspaces_.size());
  std::ranges::transform(workspaces_, pools.begin(), &Workspace::pool);
  return std::make_unique<PlannedProgram>(graph, backend_, pools, settings_);
}

PlannedProgram::SegmentPointer PlannedProgram::find_or_plan(
    const Key& key, ThreadPool& pool, const std::function<Segment(Team&)>& plan) const {
  const std::lock_guard lock(planning_mutex_);
  const auto found =
      std::ranges::find(segments_, key, [](auto& entry) -> auto& { return entry.first; });
  if (found != segments_.end()) {
    segments_.splice(segments_.begin(), segments_, found);
  } else {
    Team team(pool);
    segments_.emplace_front(key, std::make_shared<const Segment>(plan(team)));
    if (segments_.size() > kMaxSegments) segments_.pop_back();
  }
  return segments_.front().second;
}

}  // namespace ferrule
