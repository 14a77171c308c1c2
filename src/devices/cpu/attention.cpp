// Attention, a head at a time: a few queries' scores are made, normalised and used in the cache.
#include <cmath>
#include <numeric>

#include "devices/cpu/product.hpp"

namespace ferrule::cpu {
namespace {

// Eight tiles: enough to pay for reading the keys and values once more.
constexpr int64_t kQueryBlock = 8 * kTileRows;

/// The step's operands, each broadcast to [heads..., rows, columns]. The mask and the booleans
/// that tell visible keys are optional, and the booleans come last.
enum Operands : uint8_t { kQueries, kKeys, kValues, kOutput, kMask, kMostOperands = kMask + 2 };

/// What is known of a block of queries besides their scores. Either may be null.
struct Masks {
  Source addend;
  const char* visible = nullptr;
  int64_t visible_stride = 0;

  std::string_view visible_row(int64_t row, int64_t keys) const {
    return {visible + row * visible_stride, static_cast<size_t>(keys)};
  }
};

// Hidden keys come in runs, of padding or of the future, which a search finds faster than a
// selection could go through them.
void fill_hidden(std::string_view visible, float filler, float* scores) {
  for (size_t first = visible.find('\0'); first < visible.size();) {
    const size_t end = std::min(visible.find_first_not_of('\0', first), visible.size());
    std::fill(scores + first, scores + end, filler);
    first = visible.find('\0', end);
  }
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

/// The keys or the values of one head, which are packed unless there are only a few queries.
class RightSide {
 public:
  RightSide(const Hardware& hardware, const View& matrix, int64_t queries)
      : hardware_(hardware), unpacked_(Unpacked::for_rows(queries, matrix)) {
    if (!unpacked_) packer_.emplace(matrix, *hardware.kernels);
  }

  int64_t scratch_floats() const {
    return packer_ ? round_up(packer_->packed_size(), kLineFloats) : 0;
  }
  /// Returns what `multiply` is to read.
  const float* prepare(const float* matrix, float* scratch) const {
    if (!packer_) return matrix;
    packer_->pack(matrix, scratch);
    return scratch;
  }
  /// Computes the first `columns`, or more: up to `room`, which may be past the matrix's last.
  void multiply(const Rows& rows, const float* prepared, int64_t columns, int64_t room,
                Target output) const {
    if (unpacked_) unpacked_->multiply(*hardware_.kernels, rows, prepared, {0, columns}, output);
    if (!packer_) return;
    // Whole vectors are quicker to store.
    const Panels panels{prepared, packer_->panels(prepared).depth, room};
    const int64_t end = std::min(round_up(columns, hardware_.kernels->panel_width), room);
    cpu::multiply(hardware_, rows, panels, {0, end}, {output});
  }

 private:
  Hardware hardware_;
  std::optional<Unpacked> unpacked_;
  std::optional<Packer> packer_;
};

class Heads {
 public:
  Heads(const Hardware& hardware, const ops::Attention& op, std::span<const Operand> operands)
      : hardware_(hardware),
        op_(op),
        heads_(loop_over_heads(operands)),
        queries_(matrix_of(operands[kQueries]).shape[0]),
        depth_(matrix_of(operands[kQueries]).shape[1]),
        keys_(matrix_of(operands[kValues]).shape[0]),
        width_(matrix_of(operands[kValues]).shape[1]),
        key_side_(hardware, matrix_of(operands[kKeys]), queries_),
        value_side_(hardware, matrix_of(operands[kValues]), queries_),
        has_mask_(operands.size() > kMask && operands[kMask].type != element::boolean),
        has_visible_(operands.back().type == element::boolean) {
    for (size_t i = 0; i < operands.size(); ++i)
      row_strides_[i] = matrix_of(operands[i]).strides[0];
  }

  int64_t count() const { return heads_.size(); }
  int64_t queries() const { return queries_; }
  /// Packing costs about as much as one more tile of queries.
  int64_t cycles() const {
    return hardware_.cycles_to_multiply_add(count() * (queries_ + kTileRows) * keys_ *
                                            (depth_ + width_));
  }
  int64_t scratch_bytes() const {
    return (scores_offset() + kQueryBlock * score_stride()) * kFloatBytes;
  }

  void attend(const Frame& frame, int64_t head, Interval queries, float* scratch) const {
    const Kernels& kernels = *hardware_.kernels;
    const StridedLoop::Offsets offsets = heads_.offsets_at(head);
    const auto rows_from = [&](Operands operand, int64_t row) {
      float* data = frame.data(operand);
      return data == nullptr ? Target()
                             : Target{data + offsets[operand], row_strides_[operand]}.at(row, 0);
    };
    const float* keys = key_side_.prepare(rows_from(kKeys, 0).data, scratch);
    const float* values =
        value_side_.prepare(rows_from(kValues, 0).data, scratch + values_offset());
    const Target scores{scratch + scores_offset(), score_stride()};
    std::array<const float*, kQueryBlock> table;
    std::array<float, kQueryBlock> shares;

    const int64_t blocks = ceil_div(queries.size(), kQueryBlock);
    for (int64_t index = 0; index < blocks; ++index) {
      const Interval block = even_part(queries.size(), blocks, index, kTileRows);
      const int64_t first = queries.begin + block.begin, rows = block.size();
      const Target output = rows_from(kOutput, first);
      Masks masks{has_mask_ ? rows_from(kMask, first) : Target()};
      if (const size_t operand = kMask + (has_mask_ ? 1 : 0); has_visible_) {
        masks.visible_stride = row_strides_[operand];
        masks.visible = frame.data<char>(operand) + offsets[operand] + first * masks.visible_stride;
      }
      const int64_t reach = keys_that_count(masks, rows);
      key_side_.multiply(rows_of(rows_from(kQueries, first), {rows, depth_}, table.data()), keys,
                         reach, round_up(keys_, kernels.lanes), scores);
      weigh(scores, {rows, reach}, masks, shares.data());
      value_side_.multiply(rows_of(scores, {rows, reach}, table.data()), values, width_, width_,
                           output);
      kernels.scale_rows(output, {rows, width_}, shares.data());
    }
  }

 private:
  // Under a causal mask, that leaves out half of the work.
  int64_t keys_that_count(const Masks& masks, int64_t rows) const {
    if (!has_visible_ || !op_.zeroes_masked_queries || op_.filler != -ops::kInfinity) return keys_;
    int64_t reach = 1;
    for (int64_t row = rows - 1; row >= 0 && reach < keys_; --row) {
      const size_t last = masks.visible_row(row, keys_).substr(reach).find_last_not_of('\0');
      if (last != std::string_view::npos) reach += static_cast<int64_t>(last) + 1;
    }
    return reach;
  }

  bool is_masked_out(const Masks& masks, int64_t row, int64_t keys) const {
    for (int64_t key = 0; key < keys; ++key) {
      const bool is_hidden = has_visible_ && masks.visible_row(row, keys)[key] == 0;
      const bool adds = has_mask_ && !(is_hidden && op_.adds_mask_first);
      const float offset =
          (is_hidden ? op_.filler : 0) + (adds ? *masks.addend.at(row, key).data : 0);
      if (offset != -ops::kInfinity) return false;
    }
    return true;
  }

  // From products to weights, which have yet to be multiplied by `shares`.
  void weigh(Target scores, Extent extent, const Masks& masks, float* shares) const {
    const Kernels& kernels = *hardware_.kernels;
    SoftmaxRows softmax{
        scores, scores, shares, extent, op_.scale, masks.addend, op_.zeroes_nan_weights};
    if (has_visible_) {
      kernels.binary({ops::Binary::Kind::multiply}, scores, {&op_.scale, 0, true}, scores, extent);
      softmax.scale = 1;
      if (has_mask_ && op_.adds_mask_first) {
        kernels.binary({ops::Binary::Kind::add}, scores, masks.addend, scores, extent);
        softmax.mask = {};
      }
      for (int64_t row = 0; row < extent.rows; ++row) {
        fill_hidden(masks.visible_row(row, extent.columns), op_.filler, scores.at(row, 0).data);
      }
    }
    kernels.exponentiate(softmax);
    for (int64_t row = 0; op_.zeroes_masked_queries && row < extent.rows; ++row) {
      if (!std::isnan(shares[row]) || !is_masked_out(masks, row, extent.columns)) continue;
      std::fill_n(scores.at(row, 0).data, extent.columns, 0.0F);
      shares[row] = 0;
    }
  }

  // The scratch holds the packed keys, the packed values, and a block of scores.
  int64_t values_offset() const { return key_side_.scratch_floats(); }
  int64_t scores_offset() const { return values_offset() + value_side_.scratch_floats(); }
  int64_t score_stride() const { return round_up(keys_, kLineFloats); }

  Hardware hardware_;
  ops::Attention op_;
  StridedLoop heads_;
  int64_t queries_;
  int64_t depth_;
  int64_t keys_;
  int64_t width_;
  RightSide key_side_;
  RightSide value_side_;
  bool has_mask_;
  bool has_visible_;
  std::array<int64_t, kMostOperands> row_strides_{};
};

std::vector<Operand> prepare_operands(const Planning& planning, const NodeTask& node) {
  const Shape shape = node.output_shape();
  const int64_t queries = shape[shape.size() - 2], depth = node.inputs[0].shape().back();
  const int64_t keys = matrix_of(node.inputs[2]).shape[0];
  const auto for_all_heads = [&](const Operand& operand, int64_t rows, int64_t columns) {
    Shape whole(shape.begin(), shape.end() - 2);
    whole.insert(whole.end(), {rows, columns});
    return operand.with(operand.view.broadcast(whole));
  };
  // Queries and the masks are read in place, so their rows must be adjacent elements.
  const auto by_query = [&](const Operand& operand, int64_t columns) {
    Shape own = operand.shape().empty() ? Shape{1} : operand.shape();
    own.back() = columns;
    const Operand widened = operand.with(operand.view.broadcast(own));
    return for_all_heads(planning.with_innermost(widened, std::ssize(own) - 1), queries, columns);
  };

  std::vector<Operand> operands{by_query(node.inputs[0], depth),
                                for_all_heads(node.inputs[1], depth, keys),
                                for_all_heads(node.inputs[2], keys, shape.back())};
  // Laid out as the queries are, the heads join up again without a copy.
  const Axes order = ending_with(std::ssize(shape) - 1, operands[kQueries].view.order());
  operands.push_back(planning.allocate(View::dense(shape, order)));
  for (const Operand& mask : node.inputs.subspan(3)) operands.push_back(by_query(mask, keys));
  return operands;
}

// When decoding, heads that share their keys and values have one query each. As the queries of one
// head, they have those packed and read once.
std::vector<Operand> join_grouped_queries(std::vector<Operand> operands) {
  const size_t rank = operands[kQueries].view.rank();
  if (rank < 3 || matrix_of(operands[kQueries]).shape[0] != 1) return operands;
  const size_t group = rank - 3;
  if (operands[kKeys].view.strides[group] != 0 || operands[kValues].view.strides[group] != 0) {
    return operands;
  }
  Axes swapped = all_axes(rank);
  std::swap(swapped[group], swapped[group + 1]);
  for (size_t i = 0; i < operands.size(); ++i) {
    View& view = operands[i].view;
    view = i == kKeys || i == kValues ? view.sliced(group, 0, 1) : view.transposed(swapped);
  }
  return operands;
}

}  // namespace

Operand plan_attention(const Planning& planning, const ops::Attention& op, const NodeTask& node) {
  const std::vector<Operand> operands = prepare_operands(planning, node);
  const Heads heads(planning.hardware, op, join_grouped_queries(operands));

  // Each part of a head packs its keys and values, so heads are cut only to keep all threads busy.
  const int64_t wanted = planning.tasks_for(heads.cycles()), threads = planning.steps.threads();
  const int64_t most_parts = heads.count() >= wanted ? 1 : ceil_div(heads.queries(), kQueryBlock);
  const int64_t parts = std::min(threads / std::gcd(threads, heads.count()), most_parts);
  const int64_t pieces = heads.count() * parts, tasks = wanted == 1 ? 1 : pieces;

  const auto run = [=](const Frame& frame) {
    frame.team.for_each(tasks, [&](int64_t task, int thread) {
      const Interval own = even_part(pieces, tasks, task);
      for (int64_t piece = own.begin; piece < own.end; ++piece) {
        const Interval queries = even_part(heads.queries(), parts, piece % parts, kTileRows);
        heads.attend(frame, piece / parts, queries, frame.scratch(thread));
      }
    });
  };
  planning.steps.add_step("attention", operands, run, heads.scratch_bytes());
  return operands[kOutput];
}

}  // namespace ferrule::cpu
