// Attention, in tasks of some queries of one head.
#include "devices/cpu/kernels/attention.hpp"

#include "base/checkpoints.hpp"
#include "base/strided_loop.hpp"
#include "devices/cpu/precision.hpp"
#include "devices/cpu/products/scaled_form.hpp"

namespace ferrule::cpu {
namespace {

/// The step's operands, each broadcast to [heads..., rows, columns]. The mask and the booleans
/// that tell visible keys are optional, and the booleans come last.
enum Operands : uint8_t { kQueries, kKeys, kValues, kOutput, kMask, kMostOperands = kMask + 2 };

// As `kLeastInt16Side`. Paired f32 also needs heads that are deep enough to pay for unscaling.
constexpr int64_t kLeastPairedSide = 80;
constexpr int64_t kLeastPairedDepth = 32;

Arithmetic arithmetic_for(const Hardware& hardware, const AttentionSize& task) {
  const int64_t side = std::min(task.queries, task.keys);
  if (hardware.allows_int16 && side >= kLeastInt16Side) return int16_arithmetic(hardware);
  const bool pays = side >= kLeastPairedSide && task.depth >= kLeastPairedDepth;
  return hardware.pairs && pays ? Arithmetic::paired_f32 : Arithmetic::f32;
}

View matrix_of(const Operand& operand) {
  return operand.view.axes(operand.view.rank() - 2, operand.view.rank());
}

StridedLoop loop_over_heads(std::span<const Operand> operands) {
  std::vector<View> views;
  for (const Operand& operand : operands)
    views.push_back(operand.view.axes(0, operand.view.rank() - 2));
  return StridedLoop(views);
}

bool is_masked_out(const AttentionTask& task, int64_t query) {
  for (int64_t key = 0; key < task.size.keys; ++key) {
    const bool is_hidden = task.visible.data != nullptr && *task.visible.at(key, query) == 0;
    const bool adds = task.addend.data != nullptr && !(is_hidden && task.op.adds_mask_first);
    const float offset =
        (is_hidden ? task.op.filler : 0) + (adds ? *task.addend.at(key, query) : 0);
    if (offset != -ops::kInfinity) return false;
  }
  return true;
}

// Gives weights of zero to those queries without a softmax that the operator says should have them.
void zero_undefined_weights(const Kernels& kernels, const AttentionTask& task) {
  const float* totals = task.scratch + AttentionScratch(task.size).totals;
  const float* zeroed = nullptr;
  for (int64_t query = 0; query < task.size.queries; ++query) {
    if (totals[query] > 0) continue;
    if (!task.op.zeroes_nan_weights && !is_masked_out(task, query)) continue;
    float* result = task.output.at(query, 0).data;
    if (zeroed != nullptr) {
      std::copy_n(zeroed, task.size.width, result);
      continue;
    }
    // Zero times a value that is not finite is still NaN.
    kernels.sum_columns(task.values, {task.size.keys, task.size.width}, 0, result);
    zeroed = result;
  }
}

class Heads {
 public:
  Heads(const Planning& planning, const ops::Attention& op, std::span<const Operand> operands)
      : hardware_(planning.hardware),
        op_(op),
        heads_(loop_over_heads(operands)),
        size_{matrix_of(operands[kQueries]).shape[0], matrix_of(operands[kValues]).shape[0],
              matrix_of(operands[kQueries]).shape[1], matrix_of(operands[kValues]).shape[1]},
        has_mask_(operands.size() > kMask && operands[kMask].type != element::boolean),
        has_visible_(operands.back().type == element::boolean) {
    for (size_t i = 0; i < operands.size(); ++i) strides_[i] = matrix_of(operands[i]).strides;
    const int64_t lanes = hardware_.kernels->lanes, vectors = ceil_div(size_.queries, lanes);
    // Loading the keys costs about one more vector of queries, and moving those 32 more keys.
    const int64_t wanted = planning.tasks_for(hardware_.cycles_to_multiply_add(
        heads_.size() * (vectors + 1) * lanes * (size_.keys + 32) * (size_.depth + size_.width)));
    const int64_t threads = std::min<int64_t>(wanted, planning.steps.threads());
    parts_ = choose_parts(vectors, threads);
    tasks_ = threads < planning.steps.threads() ? std::min(threads, pieces()) : pieces();
    largest_task_ = size_;
    largest_task_.queries = std::min(ceil_div(vectors, parts_) * lanes, size_.queries);
    arithmetic_ = arithmetic_for(hardware_, largest_task_);
  }

  std::string_view name() const {
    if (arithmetic_ == Arithmetic::f32) return "attention";
    return is_int16(arithmetic_) ? "int16_attention" : "paired_attention";
  }
  int64_t scratch_bytes() const { return AttentionScratch(largest_task_).end * kFloatBytes; }

  void run(const Frame& frame) const {
    const Kernels& kernels = *hardware_.kernels;
    frame.team.for_each(tasks_, [&](int64_t index, int thread) {
      const Interval own = even_part(pieces(), tasks_, index);
      for (int64_t piece = own.begin; piece < own.end; ++piece) {
        if (piece > own.begin) throw_if_interrupted();
        const AttentionTask task = task_for(frame, piece, frame.scratch(thread));
        if (!kernels.attend(arithmetic_, task)) kernels.attend(Arithmetic::f32, task);
        if (op_.zeroes_nan_weights || op_.zeroes_masked_queries) {
          zero_undefined_weights(kernels, task);
        }
      }
    });
  }

 private:
  int64_t pieces() const { return heads_.size() * parts_; }

  // Into how many parts to cut a head's vectors of queries: what the busiest thread is done with
  // first. Each part prepares all the keys and values, which takes about as long as a vector does.
  int64_t choose_parts(int64_t vectors, int64_t threads) const {
    const int64_t lanes = hardware_.kernels->lanes;
    // The queries and results of a part come round again for each block of keys.
    const int64_t cached = hardware_.level2_bytes / 2 / ((size_.depth + size_.width) * kFloatBytes);
    const int64_t least =
        ceil_div(vectors, std::clamp(cached, 2 * kMostPanelQueries, kMostQueries) / lanes);
    const auto time = [&](int64_t parts) {
      return ceil_div(heads_.size() * parts, threads) * (ceil_div(vectors, parts) + 1);
    };
    int64_t best = least;
    for (int64_t parts = least + 1; parts <= std::min(vectors, least + threads); ++parts) {
      if (time(parts) < time(best)) best = parts;
    }
    return best;
  }

  AttentionTask task_for(const Frame& frame, int64_t piece, float* scratch) const {
    const StridedLoop::Offsets offsets = heads_.offsets_at(piece / parts_);
    const Interval queries =
        even_part(size_.queries, parts_, piece % parts_, hardware_.kernels->lanes);
    const auto rows = [&](Operands operand, size_t axis = 0) {
      return Target{frame.data(operand) + offsets[operand], strides_[operand][axis]};
    };
    const auto set_mask = [&]<class T>(KeyRows<T>& mask, size_t operand) {
      mask = {frame.data<T>(operand) + offsets[operand] + queries.begin * strides_[operand][0],
              strides_[operand][1], strides_[operand][0] == 0};
    };
    AttentionTask task{.op = op_,
                       .size = {queries.size(), size_.keys, size_.depth, size_.width},
                       .queries = rows(kQueries).at(queries.begin, 0),
                       .keys = rows(kKeys, 1),
                       .values = rows(kValues),
                       .output = rows(kOutput).at(queries.begin, 0),
                       .scratch = scratch};
    if (has_mask_) set_mask(task.addend, kMask);
    if (has_visible_) set_mask(task.visible, kMask + (has_mask_ ? 1 : 0));
    return task;
  }

  Hardware hardware_;
  ops::Attention op_;
  StridedLoop heads_;
  AttentionSize size_;
  bool has_mask_;
  bool has_visible_;
  std::array<Strides, kMostOperands> strides_;
  int64_t parts_;
  int64_t tasks_;
  AttentionSize largest_task_;
  Arithmetic arithmetic_;
};

// A mask in which the queries are adjacent, or all alike. Heads and layers that share the mask
// share its copy too.
Operand with_adjacent_queries(const Planning& planning, const Operand& mask) {
  const int64_t axis = std::ssize(mask.shape()) - 2;
  if (axis < 0 || mask.view.strides[axis] == 0) return mask;
  View distinct = mask.view;
  for (size_t i = 0; i < distinct.rank(); ++i) {
    if (distinct.strides[i] == 0) distinct.shape[i] = 1;
  }
  return planning.with_innermost(distinct == mask.view ? mask : mask.with(distinct), axis);
}

std::vector<Operand> prepare_operands(const Planning& planning, const NodeTask& node) {
  const Shape shape = node.output_shape();
  const int64_t queries = shape[shape.size() - 2], depth = node.inputs[0].shape().back();
  const int64_t keys = matrix_of(node.inputs[2]).shape[0];
  const auto for_all_heads = [&](const Operand& operand, int64_t rows, int64_t columns) {
    return operand.with(operand.view.broadcast(with_matrices(shape, rows, columns)));
  };
  // Each query, key and value has to be adjacent elements.
  const auto input = [&](size_t index, int64_t axis_from_end) {
    const Operand& operand = node.inputs[index];
    return planning.with_innermost(operand, std::ssize(operand.shape()) - axis_from_end);
  };

  std::vector<Operand> operands{for_all_heads(input(kQueries, 1), queries, depth),
                                for_all_heads(input(kKeys, 2), depth, keys),
                                for_all_heads(input(kValues, 1), keys, shape.back())};
  // Laid out as the queries are, the heads join up again without a copy.
  const Axes order = ending_with(std::ssize(shape) - 1, operands[kQueries].view.order());
  operands.push_back(planning.allocate(View::dense(shape, order)));
  for (const Operand& mask : node.inputs.subspan(3)) {
    operands.push_back(for_all_heads(with_adjacent_queries(planning, mask), queries, keys));
  }
  return operands;
}

}  // namespace

Operand plan_attention(const Planning& planning, const ops::Attention& op, const NodeTask& node) {
  const std::vector<Operand> operands = prepare_operands(planning, node);
  const Heads heads(planning, op, operands);
  planning.steps.add_step(
      heads.name(), operands, [heads](const Frame& frame) { heads.run(frame); },
      heads.scratch_bytes());
  return operands[kOutput];
}

}  // namespace ferrule::cpu
