#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "runtime/device.hpp"
#include "runtime/planner.hpp"

namespace ferrule {

/// A program that runs on the host: it plans for each new set of input shapes, remembers the plans,
/// and runs their steps on a thread pool.
class PlannedProgram final : public Program {
 public:
  /// A graph with fixed input shapes is planned at once.
  PlannedProgram(std::unique_ptr<Graph> graph, NodePlanner plan_node,
                 std::shared_ptr<ThreadPool> pool, AnyMap properties);
  ~PlannedProgram() override;

  std::unique_ptr<Execution> create_execution() const override;
  AnyMap properties() const override { return properties_; }

 private:
  class Run;
  class Workspace;
  using SegmentPointer = std::shared_ptr<const Segment>;
  /// The bytes of the input shapes, then those of each probe that has been read.
  using Key = std::string;

  SegmentPointer find_or_plan(const Key& key, const std::function<Segment(Team&)>& plan) const;
  std::unique_ptr<Workspace> take_workspace() const;
  void return_workspace(std::unique_ptr<Workspace> workspace) const;

  std::unique_ptr<Graph> graph_;
  std::shared_ptr<ThreadPool> pool_;
  AnyMap properties_;

  mutable std::mutex planning_mutex_;
  mutable Planner planner_;
  mutable std::list<std::pair<Key, SegmentPointer>> segments_;  // the last used first

  /// As many as have ever run at once, however many requests there are.
  mutable std::mutex workspace_mutex_;
  mutable std::vector<std::unique_ptr<Workspace>> idle_workspaces_;
};

}  // namespace ferrule
