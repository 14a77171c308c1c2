#pragma once

#include <initializer_list>

#include "runtime/memory_planner.hpp"
#include "runtime/places.hpp"
#include "runtime/plan.hpp"
#include "runtime/weight_store.hpp"

namespace ferrule {

/// Handing out a loop and waiting for it, between two cores; and the least work that is worth it.
inline constexpr int64_t kSharingCycles = 1500;
inline constexpr int64_t kLeastTaskCycles = 4000;

/// Into how many tasks to cut work that takes one thread this many cycles: one if sharing it would
/// cost more than it saves, and otherwise several for each thread, so that they can even out.
int64_t task_count(int64_t cycles, int threads);

class StepBuilder;

/// What a device with memory of its own has to do for the planner. The host leaves both empty.
struct Remote {
  Upload upload;
  /// Adds a step that copies between two operands of one shape.
  std::function<void(StepBuilder&, const Operand& source, const Operand& destination)> copy;
};

/// Collects the steps and buffers of one segment. A device plans each node through it.
class StepBuilder {
 public:
  StepBuilder(WeightStore& weights, const Remote& remote, Team& team, size_t first_buffer)
      : weights_(weights), remote_(remote), team_(team), first_buffer_(first_buffer) {}

  /// For packing weights now. Steps get theirs when they run.
  Team& team() { return team_; }
  int threads() const { return team_.size(); }

  /// Memory that lasts from the first step that has it as an operand to the last.
  Operand allocate(element::Type type, View view);
  /// For a node's result: its place, if the axis of that is innermost, and otherwise dense memory.
  Operand allocate(element::Type type, const Shape& shape, const Axes& order,
                   const std::optional<Place>& place);
  Operand constant(const Tensor& tensor);
  /// A form of a weight, dense in `view`, which `fill` makes on the host unless an earlier plan
  /// has. It has the weight's type, unless `type` is given.
  Operand prepared(const Tensor& weight, const WeightStore::Form& form, View view,
                   const std::function<void(void*)>& fill, std::optional<element::Type> type = {});
  /// Within `fill`: the form has all of this weight, exactly, which can give up its memory.
  void stand_in_for(const Tensor& weight, const Unpacker& unpacker, Shape parameters) {
    weights_.offer(weight, unpacker, std::move(parameters));
  }
  /// Of what `prepared` has returned, unless the device has memory of its own.
  const std::byte* address_of(const Operand& form) const {
    return segment_.buffers[form.address.buffer - first_buffer_].constant;
  }
  /// The operand itself if it is dense in this order of axes, and otherwise a copy that is.
  Operand in_order(const Operand& operand, const Axes& order);
  /// A copy in another type, for a device whose `Remote::copy` converts. It too is made only once.
  Operand converted(const Operand& operand, const Axes& order, element::Type type);
  Operand dense(const Operand& operand) { return in_order(operand, all_axes(operand.view.rank())); }
  void copy(const Operand& source, const Operand& destination);

  /// `run` finds the operands in its frame, by their position here.
  void add_step(std::string_view kernel, const std::vector<Operand>& operands,
                std::function<void(const Frame&)> run, int64_t scratch_bytes = 0);

  /// The steps from now on are this node's, in profiles and errors. `origin` outlives the plan.
  void begin_node(const Origin& origin, std::string_view op) {
    origin_ = &origin;
    op_ = op;
  }
  void name_node(std::string_view op) { op_ = op; }
  void credit_last_step(int64_t flops) {
    if (flops > 0) segment_.steps.back().flops += flops;
  }

  // The rest is for the planner.

  /// For one of the graph's constants, which outlives the plan.
  Operand weight(const Tensor& tensor);
  Operand input(size_t index, element::Type type, View view);
  /// Memory that the first step to use it gets for itself.
  Operand unbound(element::Type type, View view);
  /// Has the result computed in place in the caller's tensor if it can be, and copied there if not.
  void output(size_t index, const Operand& operand);
  void grown_output(size_t index, const Operand& operand);
  /// As `output`, for a place in an earlier segment's arena, which is free from `first_step` on.
  void deliver(const Operand& result, const Operand& place, size_t first_step);
  size_t step_count() const { return segment_.steps.size(); }
  /// Keeps the operand's memory for later segments.
  void keep(const Operand& operand);
  size_t next_buffer() const { return first_buffer_ + segment_.buffers.size(); }
  Segment finish() &&;

 private:
  Address add_buffer(Buffer buffer, int64_t bytes = 0);
  Address add_constant(const void* memory);
  /// Null unless the operand's buffer is this segment's.
  Lifetime* lifetime_of(const Operand& operand);
  /// True if the operand is all of a buffer in this segment's arena.
  bool is_whole_buffer(const Operand& operand);
  Segment::Output& output_at(size_t index);
  void upload_constants();

  WeightStore& weights_;
  const Remote& remote_;
  Team& team_;
  size_t first_buffer_;
  const Origin* origin_ = nullptr;
  std::string_view op_;
  Segment segment_;
  std::vector<Lifetime> lifetimes_;  // by buffer
  /// A remote device gets a constant only if a step turns out to read it as it is.
  struct Pending {
    size_t index;  // among the segment's buffers
    Tensor tensor;
    bool is_weight;
  };
  std::vector<Pending> pending_;
  /// What `in_order` has copied, so that each value is rearranged once.
  std::map<std::tuple<size_t, int64_t, View, Axes, element::Type>, Operand> copies_;
  std::map<size_t, Operand> wholes_;  // of places
};

}  // namespace ferrule
