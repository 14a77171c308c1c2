#include "runtime/planned_program.hpp"

#include <algorithm>

namespace ferrule {
namespace {

// Making one again takes under half a millisecond for MiniLM.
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

}  // namespace

class PlannedProgram::Run final : public Execution {
 public:
  explicit Run(const PlannedProgram& program) : program_(program) {}

  void run(const Call& call) override {
    call.throw_if_cancelled();
    Workspace& workspace = *program_.workspaces_[call.stream];
    ThreadPool& pool = *program_.pools_[call.stream];
    for (size_t index = 0;; ++index) {
      const Segment& segment =
          index == 0 ? first_segment(call, pool) : next_segment(index, workspace, pool);
      Team team(pool);
      workspace.run(segment, index, call, team);
      if (!segment.cut) break;
    }
  }

  std::span<const KvCache> caches() const override { return program_.planner_.caches(); }
  const DeviceMemory* device_memory() const override { return program_.backend_.memory.get(); }

 private:
  const Segment& first_segment(const Call& call, ThreadPool& pool) {
    start_key(key_, pool);
    for (const Tensor& input : call.inputs) append_shape(key_, input.get_shape());
    append_bytes(key_, call.growing.data(), call.growing.size_bytes());
    growing_ = call.growing;
    return segment_for_key(0, pool, [&](Team& team) {
      std::vector<Shape> shapes;
      shapes.reserve(call.inputs.size());
      for (const Tensor& input : call.inputs) shapes.push_back(input.get_shape());
      return program_.planner_.plan(std::move(shapes), growing_, team);
    });
  }

  const Segment& next_segment(size_t index, Workspace& workspace, ThreadPool& pool) {
    const Segment::Cut& cut = recent_[index - 1].second->cut.value();
    std::vector<Tensor> probes;
    key_ += '|';  // a probe may be empty
    for (const size_t probe : cut.probes) {
      const Tensor& value = probes.emplace_back(workspace.probe(cut.values[probe].operand.value()));
      append_bytes(key_, value.data(), value.get_byte_size());
    }
    return segment_for_key(index, pool, [&](Team& team) {
      return program_.planner_.resume(cut, probes, growing_, team);
    });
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

  const PlannedProgram& program_;
  Key key_;
  std::span<const KvCache> growing_;  // of the call at hand
  /// The segments of the last run: a request that keeps its shapes never takes the planning lock.
  std::vector<std::pair<Key, SegmentPointer>> recent_;
};

PlannedProgram::PlannedProgram(std::unique_ptr<Graph> prepared, Backend backend,
                               const std::vector<std::shared_ptr<ThreadPool>>& pools,
                               Settings settings)
    : backend_(std::move(backend)),
      graph_(std::move(prepared)),
      settings_(std::move(settings)),
      pools_(pools),
      planner_(*graph_, backend_.plan_node, backend_.remote),
      streams_(first_seats(pools)) {
  while (workspaces_.size() < pools.size()) {
    workspaces_.push_back(backend_.make_workspace(settings_.get(enable_profiling)));
  }
  Key key;
  start_key(key, *pools.front());
  std::vector<Shape> shapes;
  for (const Value input : graph_->inputs()) {
    if (!is_static(input.shape())) return;
    append_shape(key, shapes.emplace_back(to_shape(input.shape())));
  }
  find_or_plan(key, *pools.front(), [&](Team& team) { return planner_.plan(shapes, {}, team); });
}

PlannedProgram::~PlannedProgram() = default;

std::unique_ptr<Execution> PlannedProgram::create_execution() const {
  auto run = std::make_unique<Run>(*this);
  return backend_.wrap ? backend_.wrap(*graph_, std::move(run)) : std::move(run);
}

std::unique_ptr<Program> PlannedProgram::compile_alike(const Graph& graph) const {
  return std::make_unique<PlannedProgram>(graph, backend_, pools_, settings_);
}

PlannedProgram::SegmentPointer PlannedProgram::find_or_plan(
    const Key& key, ThreadPool& pool, const std::function<Segment(Team&)>& plan) const {
  const std::lock_guard lock(planning_mutex_);
  const size_t hash = std::hash<Key>()(key);
  auto found = std::ranges::find_if(
      segments_, [&](const Remembered& entry) { return entry.hash == hash && entry.key == key; });
  if (found == segments_.end()) {
    // First, so that the new plan takes over memory that has just been in the cache.
    if (segments_.size() == kMaxSegments)
      segments_.erase(std::ranges::min_element(segments_, {}, &Remembered::last_use));
    Team team(pool);
    auto segment = std::make_shared<const Segment>(plan(team));
    if (segment->outline) return segment;  // cheap to make, and seldom needed again
    found = segments_.insert(segments_.end(), {hash, 0, key, std::move(segment)});
  }
  found->last_use = ++uses_;
  return found->segment;
}

}  // namespace ferrule
