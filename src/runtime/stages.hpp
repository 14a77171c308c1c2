#pragma once

#include <list>
#include <mutex>

#include "graph/tracer.hpp"
#include "runtime/program.hpp"

namespace ferrule {

/// Instructions of a script, compiled for variables of certain types and shapes.
struct Stage {
  /// The first instruction that it leaves to the next.
  size_t end;
  std::vector<Premise> premises;
  /// It is for these very lengths or elements, which are likely to change. So it has one
  /// instruction only, and no later stage may rely on its results staying the same.
  bool is_pinned;

  struct Result {
    Slot slot;
    /// Without a tensor if the program computes it; those come first, in the program's order.
    Variable variable;
  };
  std::vector<Result> results;
  /// Null if every result has folded.
  std::shared_ptr<const Program> program;

  bool suits(std::span<const Variable> variables) const;
};

/// The stages of a script. Each is compiled when a run first comes to it with variables that suit
/// none before, and from then on all requests share it.
class Stages {
 public:
  /// `program` is compiled from the opening's graph. The others get its device and settings.
  Stages(const Script& script, const Trace& opening, std::shared_ptr<const Program> program);

  /// The stage that starts at instruction `first`.
  std::shared_ptr<const Stage> find(const Routine& routine, size_t first,
                                    std::span<const Variable> variables);

 private:
  Stage compile(const Routine& routine, size_t first, std::span<const Variable> variables) const;

  const Script& script_;
  std::shared_ptr<const Program> opening_;
  std::mutex mutex_;
  /// By their first instruction; the last used first.
  std::map<const Instruction*, std::list<std::shared_ptr<const Stage>>> stages_;
};

}  // namespace ferrule
