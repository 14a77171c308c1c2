#include "devices/gpu/steps/routines.hpp"

#include "devices/gpu/steps/product.hpp"
#include "devices/gpu/workspace.hpp"

namespace ferrule::gpu {
namespace {

using Activation = Problem::Ending::Activation;

/// An array as a problem has it, if one that lies like this will do.
using Fit = std::function<std::optional<View>(const View&)>;

bool is_aligned(const Operand& operand) {
  return operand.address.byte_offset % kRoutineAlignment == 0;
}

/// Splits a task's epilogue into what a routine can do, and the rest.
struct Epilogue {
  const Task& task;
  /// How the routine's result lies, with the task's axes.
  Problem::Array sums;
  int64_t bias_axis = 0;
  /// The activations that may be taken.
  std::vector<std::pair<Op, Activation>> activations = {};
  std::optional<Operand> bias = {};
  std::optional<Operand> residual = {};
  Activation activation = Activation::none;
  Expression rest = task.epilogue;

  Problem::Ending ending() const { return {bias.has_value(), residual.has_value(), activation}; }

  /// Returns true if no more is left of the expression than the routine's result.
  bool absorb(Expression& expression) {
    if (!expression.op) return expression.input == Expression::kComputed;
    for (size_t i = 0; i < expression.arguments.size(); ++i) {
      if (!absorb(expression.arguments[i])) continue;
      if (activation != Activation::none || !take(expression, i)) return false;
      expression = {expression.type};
      return true;
    }
    return false;
  }

  bool take(const Expression& expression, size_t computed) {
    for (const auto& [op, kind] : activations) {
      if (*expression.op == op) activation = kind;
    }
    if (*expression.op != ops::Binary{ops::Binary::Kind::add})
      return activation != Activation::none;
    const Expression& other = expression.arguments[1 - computed];
    if (other.op) return false;
    const Operand& addend = task.epilogue_inputs[other.input];
    const View& view = sums.view;
    const View spread = addend.view.broadcast(view.shape);
    if (!bias && addend.weight && addend.view.size() == view.shape[bias_axis] &&
        spread.strides[bias_axis] != 0) {
      bias = addend;
    } else if (!residual && addend.type == sums.type && is_aligned(addend) &&
               spread.is_dense(view.order())) {
      residual = addend;
    } else {
      return false;
    }
    return true;
  }
};

/// Puts a problem together. The copies that it needs are made only if the library accepts it.
class RoutineStep {
 public:
  RoutineStep(const Task& task, decltype(Problem::operation) operation)
      : task_(task),
        type_(task.halves.multiplies ? element::f16 : element::f32),
        problem_{std::move(operation)} {}

  element::Type type() const { return type_; }

  /// The operand where it lies, or else a copy that is dense in this order. False if neither fits.
  bool read(const Operand& operand, const Axes& order, const Fit& fit) {
    const bool may_stay = operand.type == type_ && is_aligned(operand);
    std::optional<View> view = may_stay ? fit(operand.view) : std::nullopt;
    arguments_.push_back({operand, view ? std::nullopt : std::optional(order)});
    if (!view) view = fit(View::dense(operand.shape(), order));
    if (view) problem_.inputs.push_back({type_, *view});
    return view.has_value();
  }

  /// With as much of the epilogue as the library takes, and a kernel of ours for the rest.
  std::optional<Operand> finish(const Epilogue& whole, const Fit& fit, bool may_fuse) {
    const std::optional<View> view = fit(whole.sums.view);
    if (!view) return std::nullopt;
    problem_.result = {whole.sums.type, *view};
    if (Epilogue fused = whole; may_fuse) {
      fused.absorb(fused.rest);
      if (auto result = call(fused)) return result;
    }
    return call(whole);
  }

 private:
  struct Argument {
    Operand operand;
    std::optional<Axes> order_of_copy;
  };

  std::optional<Operand> call(const Epilogue& epilogue) {
    problem_.ending = epilogue.ending();
    const std::optional<Routine> routine = task_.target.library->solve(problem_);
    if (!routine) return std::nullopt;

    StepBuilder& steps = task_.steps;
    const Problem::Array& sums = epilogue.sums;
    std::vector<Operand> operands;
    operands.reserve(arguments_.size());
    for (const auto& [operand, order] : arguments_) {
      operands.push_back(order ? steps.converted(operand, *order, type_) : operand);
    }
    if (const std::optional<Operand>& bias = epilogue.bias) {
      const Axes order = all_axes(bias->view.rank());
      operands.push_back(bias->weight ? as_weights(task_, *bias, order, sums.type == element::f16)
                                      : steps.converted(*bias, order, sums.type));
    }
    if (epilogue.residual) operands.push_back(*epilogue.residual);
    Operand result = operands.emplace_back(steps.allocate(sums.type, sums.view));
    operands.push_back(steps.allocate(element::u8, View::dense({routine->scratch_bytes})));
    add_launch(steps, routine->name, operands, {routine->kernel}, /*can_fail=*/false);
    if (!epilogue.rest.op && sums.type == task_.result_type()) return result;
    return plan_epilogue(task_, epilogue.rest, result);
  }

  const Task& task_;
  element::Type type_;
  Problem problem_;
  std::vector<Argument> arguments_;
};

bool may_call(const Task& task) {
  return task.target.library && task.node.outputs[0].type == element::f32 &&
         std::ranges::none_of(task.node.inputs,
                              [](const Operand& input) { return input.view.size() == 0; });
}

// For an operand that broadcasts to `whole`, whose axes are merged to make `matrices`.
Fit as_matrices(Shape whole, Shape matrices) {
  return [whole = std::move(whole),
          matrices = std::move(matrices)](const View& given) -> std::optional<View> {
    std::optional<View> view = given.broadcast(whole).reshaped(matrices);
    if (!view) return std::nullopt;
    const int64_t rows = matrices[1], columns = matrices[2];
    Strides& strides = view->strides;
    if (matrices[0] == 1) strides[0] = 0;
    if (columns == 1) strides[2] = 1;
    if (rows == 1) strides[1] = strides[2] == 1 ? columns : 1;
    const bool has_lines =
        (strides[2] == 1 && strides[1] >= columns) || (strides[1] == 1 && strides[2] >= rows);
    return has_lines && strides[0] >= 0 ? view : std::nullopt;
  };
}

// Each axis that only repeats the elements gets a length of 1, from `last` back to the first other.
View without_repeats(View view, int64_t first, int64_t last) {
  for (int64_t axis = last; axis >= first && (view.strides[axis] == 0 || view.shape[axis] == 1);
       --axis) {
    view.shape[axis] = 1;
  }
  return view;
}

// For an operand that broadcasts to `whole`: [batches, heads, rows, columns], in whole vectors
// along the axis `inner` of those.
Fit as_heads(Shape whole, int64_t inner, bool may_share_heads) {
  return [=, whole = std::move(whole)](const View& given) -> std::optional<View> {
    constexpr int64_t vector = kRoutineAlignment / 2;
    const int64_t row_axis = std::ssize(whole) - 2, first_head = row_axis > 1 ? 1 : 0;
    View spread = given.broadcast(whole);
    if (may_share_heads) spread = without_repeats(spread, first_head, row_axis - 1);
    const int64_t batches = first_head > 0 ? whole[0] : 1, rows = whole[row_axis];
    std::optional<View> view = spread.reshaped(
        {batches, spread.size() / (batches * rows * whole.back()), rows, whole.back()});
    if (!view || view->strides[inner] != 1 || view->shape[inner] % vector != 0) return std::nullopt;
    int64_t extent = 0;
    for (int64_t axis = 3; axis >= 0; --axis) {
      int64_t& stride = view->strides[axis];
      if (view->shape[axis] == 1) stride = extent;
      if (axis != inner && (stride <= 0 || stride % vector != 0)) return std::nullopt;
      extent = std::max(extent, stride * view->shape[axis]);
    }
    return view;
  };
}

// The mask for every query and key, but only once for the batches or the heads that share it.
bool read_mask(RoutineStep& step, const Operand& mask, const Shape& scores) {
  const int64_t row_axis = std::ssize(scores) - 2, first_head = row_axis > 1 ? 1 : 0;
  View view = mask.view.broadcast(scores);
  const View shared = without_repeats(view, first_head, row_axis - 1);
  if (element_count(std::span(shared.shape).first(row_axis).subspan(first_head)) == 1)
    view = shared;
  if (first_head > 0) view = without_repeats(view, 0, 0);
  const Fit heads = as_heads(view.shape, 3, false);
  return step.read(mask.with(view), all_axes(scores.size()), [&](const View& given) {
    return given.is_dense() ? heads(given) : std::nullopt;
  });
}

// Libraries do not promise that a NaN stays one, which only f16 excuses.
std::vector<std::pair<Op, Activation>> relu_if_half(const Task& task) {
  if (!task.halves.multiplies) return {};
  return {{ops::kRelu, Activation::relu}};
}

}  // namespace

std::optional<Operand> call_product(const Task& task, const Operand& right) {
  if (!may_call(task)) return std::nullopt;
  const Operand& left = task.node.inputs[0];
  const Shape shape = task.node.output_shape();
  const int64_t depth = left.shape().back(), columns = shape.back();
  const int64_t each = shape[shape.size() - 2], all_rows = element_count(shape) / columns;
  // If there is only one right side, the batches only add rows to one product.
  const bool is_one = right.view.size() == depth * columns;
  const int64_t rows = is_one ? all_rows : each, batches = all_rows / rows;
  const Shape rights = is_one ? right.shape() : with_matrices(shape, depth, columns);

  RoutineStep step(task, Problem::Product{});
  if (!step.read(left, all_axes(left.view.rank()),
                 as_matrices(with_matrices(shape, each, depth), {batches, rows, depth})) ||
      !step.read(right, all_axes(right.view.rank()),
                 as_matrices(rights, {batches, depth, columns}))) {
    return std::nullopt;
  }
  const bool sums_fit = task.halves.stores && keeps_scale(task.epilogue);
  Epilogue epilogue{task,
                    {sums_fit ? step.type() : element::f32, View::dense(shape)},
                    std::ssize(shape) - 1,
                    relu_if_half(task)};
  if (task.halves.multiplies) {
    epilogue.activations.emplace_back(ops::Unary{ops::Unary::Kind::gelu_tanh},
                                      Activation::gelu_tanh);
  }
  return step.finish(epilogue, as_matrices(shape, {batches, rows, columns}),
                     /*may_fuse=*/true);
}

std::optional<Operand> call_convolution(const Task& task, const Operand& filters,
                                        std::span<const ops::WindowAxis> axes) {
  if (!may_call(task) || axes.size() > 3) return std::nullopt;
  // A line is an image of one row.
  std::vector<ops::WindowAxis> windows(axes.size() == 1 ? 1 : 0);
  windows.insert(windows.end(), axes.begin(), axes.end());
  Problem::Convolution convolution;
  for (const ops::WindowAxis& window : windows) {
    convolution.strides.push_back(window.stride);
    convolution.dilations.push_back(window.dilation);
    convolution.pads_before.push_back(window.pad_begin);
    convolution.pads_after.push_back(window.pad_end);
  }
  const Axes order = channels_last(2 + axes.size());
  const Fit as_image = [&](const View& given) -> std::optional<View> {
    if (!given.is_dense(order)) return std::nullopt;
    Shape shape = given.shape;
    if (axes.size() == 1) shape = {shape[0], shape[1], 1, shape[2]};
    return View::dense(shape, channels_last(shape.size()));
  };

  const std::span<const Operand> inputs = task.node.inputs;
  const Shape shape = task.node.output_shape();
  RoutineStep step(task, convolution);
  step.read(inputs[0], order, as_image);
  step.read(filters, order, as_image);
  Epilogue epilogue{task, {step.type(), View::dense(shape, order)}, 1, relu_if_half(task)};
  if (inputs.size() > 2) epilogue.bias = inputs[2];
  return step.finish(epilogue, as_image, /*may_fuse=*/true);
}

std::optional<Operand> call_attention(const Task& task, const ops::Attention& op,
                                      const Axes& order) {
  const std::span<const Operand> inputs = task.node.inputs;
  const bool has_mask = inputs.size() > 3;
  if (!may_call(task) || !task.halves.multiplies || inputs.back().type == element::boolean) {
    return std::nullopt;
  }
  const Shape shape = task.node.output_shape();
  const int64_t queries = shape[shape.size() - 2], depth = inputs[0].shape().back();
  const int64_t keys = inputs[2].shape()[inputs[2].view.rank() - 2];
  const auto rows_of = [](const Operand& operand) { return all_axes(operand.view.rank()); };
  const Axes by_key = ending_with(std::ssize(inputs[1].shape()) - 2, rows_of(inputs[1]));

  RoutineStep step(task, Problem::Attention{op.scale});
  if (!step.read(inputs[0], rows_of(inputs[0]),
                 as_heads(with_matrices(shape, queries, depth), 3, false)) ||
      !step.read(inputs[1], by_key, as_heads(with_matrices(shape, depth, keys), 2, true)) ||
      !step.read(inputs[2], rows_of(inputs[2]),
                 as_heads(with_matrices(shape, keys, shape.back()), 3, true)) ||
      (has_mask && !read_mask(step, inputs[3], with_matrices(shape, queries, keys)))) {
    return std::nullopt;
  }
  return step.finish({task, {element::f16, View::dense(shape, order)}}, as_heads(shape, 3, false),
                     /*may_fuse=*/false);
}

}  // namespace ferrule::gpu
