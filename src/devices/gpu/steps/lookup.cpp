// Gathers and scatters. `ops::Addresses` says where their items lie, so all forms share kernels.
#include <algorithm>

#include "devices/gpu/dialect.hpp"
#include "devices/gpu/kernel_builder.hpp"
#include "ops/indexed_copy.hpp"
#include "runtime/layouts.hpp"

namespace ferrule::gpu {
namespace {

// The body gets `name(first)`: the offset within `axes` that an item's indices stand for, given the
// offset of the first of them.
void define_lookup(KernelBuilder& kernel, std::string_view name, const View& axes) {
  std::string sum;
  for (size_t axis = 0; axis < axes.rank(); ++axis) {
    kernel.number(fmt::format("{}_length{}", name, axis), axes.shape[axis]);
    kernel.number(fmt::format("{}_stride{}", name, axis), axes.strides[axis]);
    sum += fmt::format(
        " + POSITION(indices_load((first) + {1} * index_stride), {0}_length{1}) * {0}_stride{1}",
        name, axis);
  }
  kernel.define(fmt::format("{}(first)", name), fmt::format("(0{})", sum));
}

void read_indices(KernelBuilder& kernel, const Task& task, const ops::Addresses& addresses,
                  const Indexing& indexing) {
  kernel.check_indices();
  kernel.read("indices", task.node.inputs[1].with(addresses.indices), indexing);
  kernel.number("index_stride", addresses.index_stride);
}

Axes order_of_items(const ops::Gather& op, const View& data, const View& indices) {
  return order_of_gathered(op.axis, data.order(), indices.order());
}

Axes order_of_items(const ops::GatherElements& /*op*/, const View& /*data*/, const View& indices) {
  return indices.order();
}

Axes order_of_items(const ops::GatherND& op, const View& data, const View& indices) {
  return addresses_of(op, data, indices).origins.order();
}

Operand plan_items(const Task& task, const ops::Addresses& addresses, const Axes& order) {
  const Operand& data = task.node.inputs[0];
  // The kernel reads position 0 in the place of a bad one.
  require(addresses.indexed_axes.size() > 0, "every index is out of range for the empty data {}",
          data.shape());
  Operand result = task.allocate_result(order);
  KernelBuilder kernel(task, "gather");
  kernel.read("data", data, {});
  kernel.read("origin", data.with(addresses.origins), {order});
  read_indices(kernel, task, addresses, {order});
  define_lookup(kernel, "shift", addresses.indexed_axes);
  kernel.store(task, result, {order});
  kernel.launch_each("  store(i, data_load(origin_at0(i) + shift(indices_at0(i))));",
                     result.view.size());
  return result;
}

template <class T>
Operand plan_gather(const Task& task, const T& op) {
  const View &data = task.node.inputs[0].view, &indices = task.node.inputs[1].view;
  return plan_items(task, addresses_of(op, data, indices), order_of_items(op, data, indices));
}

/// Writes the updates into a result that already holds the data. They are indexed by line and by
/// turn: the updates of one line may meet in one place, and those of different lines cannot.
class Scatter {
 public:
  Scatter(const Task& task, const Operand& result, ops::Addresses addresses, const Axes& turn_axes)
      : task_(task), result_(result), addresses_(std::move(addresses)), indexing_{{}, turn_axes} {
    const View& updates = task.node.inputs[2].view;
    for (const int64_t axis : updates.order()) {
      if (std::ranges::count(turn_axes, axis) == 0) indexing_[0].push_back(axis);
    }
    lines_ = element_count(permute(updates.shape, indexing_[0]));
    turns_ = element_count(permute(updates.shape, turn_axes));
  }

  /// A thread takes a line's turns in order, so that the result is the same on every run.
  void reduce(ops::Binary::Kind kind) const {
    const element::Type type = result_.type;
    Names names{
        [](size_t input) { return input == 0 ? "result_load(place)" : "updates(i, turn)"; }};
    std::string statements;
    const std::string reduced =
        write_statements({type, 0, ops::Binary{kind}, {{type, 0}, {type, 1}}}, names, statements);
    KernelBuilder kernel = begin("scatter_reduce");
    kernel.launch_each(fmt::format(R"(
  for (int turn = 0; turn < turns; ++turn) {{
    const int place = PLACE(i, turn);
    {}
    result_data[place] = {};
  }})",
                                   statements, to_storage(type, reduced)),
                       lines_);
  }

  /// Of updates that meet, any one stays. If all lines share their indices, the same turn wins on
  /// all of them, so that a block is never a mixture.
  void replace(bool lines_share_indices) const {
    KernelBuilder kernel = begin("scatter");
    if (lines_share_indices && lines_ > 1 && turns_ > 1) {
      const Operand winners = elect();
      kernel.read("winners", winners, {});
      define_lookup(kernel, "block", winners.view);
      kernel.define("WINS", "(winners_load(block(indices_at1(turn))) == turn)");
    } else {
      kernel.define("WINS", 1);
    }
    // Neighbouring threads read neighbouring updates.
    const Axes order = task_.node.inputs[2].view.order();
    const bool turns_are_inner =
        !order.empty() && std::ranges::count(indexing_[1], order.back()) > 0;
    kernel.number("lines", lines_);
    kernel.define("TURNS_ARE_INNER", turns_are_inner);
    kernel.launch_each(R"(
  const int line = TURNS_ARE_INNER ? i / turns : i % lines;
  const int turn = TURNS_ARE_INNER ? i % turns : i / lines;
  if (WINS) result_data[PLACE(line, turn)] = updates_data[updates_at0(line) + updates_at1(turn)];)",
                       lines_ * turns_);
  }

 private:
  KernelBuilder begin(std::string_view name) const {
    KernelBuilder kernel(task_, name);
    kernel.read("result", result_, {});
    kernel.read("origin", result_.with(addresses_.origins), {indexing_[0]});
    kernel.read("updates", task_.node.inputs[2], indexing_);
    read_indices(kernel, task_, addresses_, indexing_);
    define_lookup(kernel, "shift", addresses_.indexed_axes);
    kernel.number("turns", turns_);
    kernel.define("PLACE(line, turn)",
                  "(origin_at0(line) + shift(indices_at0(line) + indices_at1(turn)))");
    return kernel;
  }

  /// For each block that is written to, one of the turns that do so.
  Operand elect() const {
    Operand winners =
        task_.steps.allocate(element::i32, View::dense(addresses_.indexed_axes.shape));
    KernelBuilder kernel(task_, "scatter_winners");
    kernel.read("winners", winners, {});
    read_indices(kernel, task_, addresses_, indexing_);
    define_lookup(kernel, "block", winners.view);
    kernel.launch_each("  winners_data[block(indices_at1(i))] = i;", turns_);
    return winners;
  }

  const Task& task_;
  const Operand& result_;
  ops::Addresses addresses_;
  Indexing indexing_;
  int64_t lines_;
  int64_t turns_;
};

// `inverse` is the gather that would read the updates back.
template <class Inverse>
std::vector<Operand> plan_scatter(const Task& task, const Inverse& inverse,
                                  ops::ScatterReduction reduction, const Axes& turn_axes) {
  const std::span<const Operand> inputs = task.node.inputs;
  const Operand result = task.allocate_result(inputs[0].view.order());
  task.steps.copy(inputs[0], result);
  if (inputs[2].view.size() == 0) return {result};
  const Scatter scatter(task, result, addresses_of(inverse, result.view, inputs[1].view),
                        turn_axes);
  reduction ? scatter.reduce(*reduction) : scatter.replace(std::same_as<Inverse, ops::GatherND>);
  return {result};
}

std::vector<Operand> plan_scatter_elements(const Task& task, const ops::ScatterElements& op) {
  return plan_scatter(task, ops::GatherElements{op.axis}, op.reduction, {op.axis});
}

std::vector<Operand> plan_scatter_nd(const Task& task, const ops::ScatterND& op) {
  return plan_scatter(task, ops::GatherND{}, op.reduction,
                      all_axes(task.node.inputs[1].view.rank() - 1));
}

constexpr std::array kLookupTable{
    technique<ops::Gather, plan_gather<ops::Gather>>(),
    technique<ops::GatherElements, plan_gather<ops::GatherElements>>(),
    technique<ops::GatherND, plan_gather<ops::GatherND>>(),
    plain_technique<ops::ScatterElements, plan_scatter_elements>(),
    plain_technique<ops::ScatterND, plan_scatter_nd>()};

}  // namespace

extern constexpr Techniques kLookupTechniques{kLookupTable};

}  // namespace ferrule::gpu
