#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "config/settings.hpp"
#include "runtime/planner.hpp"
#include "runtime/program.hpp"
#include "runtime/streams.hpp"
#include "runtime/workspace.hpp"

namespace ferrule {

/// A device's part of a planned program.
struct Backend {
  /// Puts the device's own operators into an optimised graph.
  std::function<std::unique_ptr<Graph>(const Graph&)> prepare;
  NodePlanner plan_node;
  Remote remote = {};
  std::function<std::unique_ptr<Workspace>(bool is_profiled)> make_workspace = make_host_workspace;
  std::shared_ptr<const DeviceMemory> memory = {};
  /// Optional. It may put something between a request and the plans of the prepared graph.
  std::function<std::unique_ptr<Execution>(const Graph&, std::unique_ptr<Execution>)> wrap = {};
};

/// A program that plans for each new set of input shapes, remembers the plans,
/// and runs their steps. Streams share the plans and the weights, and differ only in their threads
/// and their activations.
class PlannedProgram final : public Program {
 public:
  /// There is a stream for each pool. A graph with fixed input shapes is planned at once.
  PlannedProgram(const Graph& graph, const Backend& backend,
                 const std::vector<std::shared_ptr<ThreadPool>>& pools, Settings settings)
      : PlannedProgram(backend.prepare(graph), backend, pools, std::move(settings)) {}
  /// For a graph that the backend has prepared already.
  PlannedProgram(std::unique_ptr<Graph> prepared, Backend backend,
                 const std::vector<std::shared_ptr<ThreadPool>>& pools, Settings settings);
  ~PlannedProgram() override;

  std::unique_ptr<Execution> create_execution() const override;
  const Streams& streams() const override { return streams_; }
  const Settings& settings() const override { return settings_; }
  std::unique_ptr<Program> compile_alike(const Graph& graph) const override;

 private:
  class Run;
  using SegmentPointer = std::shared_ptr<const Segment>;
  /// The bytes of the number of threads, of the input shapes, of the caches that grow, and of each
  /// probe that has been read.
  using Key = std::string;
  struct Remembered {
    size_t hash;
    uint64_t last_use;
    Key key;
    SegmentPointer segment;
  };

  SegmentPointer find_or_plan(const Key& key, ThreadPool& pool,
                              const std::function<Segment(Team&)>& plan) const;

  Backend backend_;
  std::unique_ptr<Graph> graph_;
  Settings settings_;
  // By stream.
  std::vector<std::shared_ptr<ThreadPool>> pools_;
  std::vector<std::unique_ptr<Workspace>> workspaces_;

  mutable std::mutex planning_mutex_;
  mutable Planner planner_;
  mutable std::vector<Remembered> segments_;
  mutable uint64_t uses_ = 0;

  Streams streams_;
};

}  // namespace ferrule
