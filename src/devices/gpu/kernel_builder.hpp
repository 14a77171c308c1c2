#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "devices/gpu/planners.hpp"

namespace ferrule::gpu {

/// How a kernel indexes an array: each index runs, in row-major order, through a list of its axes.
/// An axis that is in no list stays at 0.
using Indexing = std::vector<Axes>;

/// Puts a kernel's source and its launch together, and adds them to the plan as one step.
///
/// Lengths, strides and attributes are parameters, so one compiled kernel serves all shapes. What
/// is `define`d, the types, and how many runs of strides an index crosses are part of the source.
/// Indices are int, so an array is refused if it has 2^31 elements or more.
class KernelBuilder {
 public:
  /// `name` is for profiles, and has to be a literal.
  KernelBuilder(StepBuilder& steps, const Target& target, std::string_view name)
      : steps_(steps), target_(target), name_(name) {}
  KernelBuilder(const Task& task, std::string_view name)
      : KernelBuilder(task.steps, task.target, name) {}

  /// For the name `x` and two indices, the body gets:
  ///
  ///     x(i, j)              the element, in its `value_type`
  ///     x_at0(i), x_at1(j)   each index's share of its offset
  ///     x_load(offset)       the element at that offset
  ///     x_data, x_type       the pointer to the first element, and the `value_type`
  ///
  /// These are macros, which may evaluate an argument more than once.
  void read(std::string_view name, const Operand& operand, const Indexing& indexing);
  /// The same, and the statement `x_set(i, j, value)`.
  void write(std::string_view name, const Operand& operand, const Indexing& indexing);
  /// The statement `store(i, j, value)`, which applies the task's epilogue and writes the result.
  void store(const Task& task, const Operand& result, const Indexing& indexing);

  /// Parameters: an int and a float.
  void number(std::string_view name, int64_t value);
  void real(std::string_view name, float value);
  /// A macro.
  void define(std::string_view name, int64_t value) { define(name, std::to_string(value)); }
  void define(std::string_view name, std::string_view text);
  /// Functions and macros, to go before the kernel.
  void include(std::string_view text) { definitions_ += text; }
  /// The body gets `POSITION(index, length)`, which is `ops::position_of`. Where that would throw,
  /// it gives 0, and the inference fails when it ends.
  void check_indices();

  /// `threads` is the size of a group, and part of the source. Only `groups[0]` may pass 65,535.
  void launch(std::string_view body, Extent groups, Extent threads);
  /// Runs the body for each `i` from 0 up to `count`.
  void launch_each(std::string_view body, int64_t count);

 private:
  /// The share of an offset that the macro argument `i` gives.
  std::string offset_along(const std::string& prefix, const View& view, const Axes& axes);

  StepBuilder& steps_;
  const Target& target_;
  std::string_view name_;
  std::string definitions_;
  std::string pointer_parameters_;
  std::string word_parameters_;
  std::string declarations_;
  std::vector<Operand> operands_;
  std::vector<uint32_t> words_;
  bool can_fail_ = false;
};

}  // namespace ferrule::gpu
