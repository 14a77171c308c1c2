// Attention, a head at a time: the scores of a few queries are made, normalised and used in the
// cache.
#include <numeric>

#include "devices/cpu/product.hpp"

namespace ferrule::cpu {
namespace {

// Eight tiles: enough to pay for reading the keys and values once more.
constexpr int64_t kQueryBlock = 8 * kTileRows;

// The operand as [batch..., rows, columns].
View matrices_of(const Operand& operand, Shape batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return operand.view.broadcast(batch);
}

}  // namespace

Operand plan_attention(const Planning& planning, const ops::Attention& op, const NodeTask& node) {
  const Hardware hardware = planning.hardware;
  const Shape shape = node.output_shape();
  const size_t rank = shape.size(), batch_axes = rank - 2;
  const Shape batch(shape.begin(), shape.end() - 2);
  const Shape& value_shape = node.inputs[2].shape();
  const int64_t queries = shape[rank - 2], width = shape.back();
  const int64_t depth = node.inputs[0].shape().back(), keys = value_shape[value_shape.size() - 2];

  const auto with_rows = [&](const Operand& operand, int64_t columns) {
    Shape own = operand.shape().empty() ? Shape{1} : operand.shape();
    own.back() = columns;
    const Operand rows =
        planning.with_innermost(operand.with(operand.view.broadcast(own)), std::ssize(own) - 1);
    return rows.with(matrices_of(rows, batch, queries, columns));
  };
  const Operand q = with_rows(node.inputs[0], depth);
  const Operand k = node.inputs[1].with(matrices_of(node.inputs[1], batch, depth, keys));
  const Operand v = node.inputs[2].with(matrices_of(node.inputs[2], batch, keys, width));
  // Laid out as the queries are, the heads join up again without a copy.
  Operand output = planning.allocate(View::dense(shape, ending_with(rank - 1, q.view.order())));
  std::vector<Operand> operands{q, k, v, output};
  if (node.inputs.size() > 3) operands.push_back(with_rows(node.inputs[3], keys));

  std::vector<View> batch_views;
  std::array<int64_t, 5> row_strides{};
  for (const Operand& operand : operands) {
    row_strides[batch_views.size()] = operand.view.strides[rank - 2];
    batch_views.push_back(operand.view.axes(0, batch_axes));
  }
  const StridedLoop heads(batch_views);
  const Packer key_packer(k.view.axes(batch_axes, rank), *hardware.kernels);
  const Packer value_packer(v.view.axes(batch_axes, rank), *hardware.kernels);

  // Each task packs its head's keys and values, so heads are cut up only to keep all threads busy.
  const int64_t cycles = hardware.cycles_to_multiply_add(heads.size() * (queries + kTileRows) *
                                                         keys * (depth + width));
  const int64_t wanted = planning.tasks_for(cycles), threads = planning.steps.threads();
  const int64_t parts = heads.size() >= wanted ? 1
                                               : std::min(threads / std::gcd(threads, heads.size()),
                                                          ceil_div(queries, kQueryBlock));
  const int64_t pieces = heads.size() * parts, tasks = std::min(pieces, wanted == 1 ? 1 : pieces);

  // The scores have room for the keys' padding, and whole vectors are quicker to store.
  const int64_t padded_keys = round_up(keys, hardware.kernels->lanes);
  const int64_t score_stride = round_up(keys, kLineFloats);
  const int64_t values_at = round_up(key_packer.packed_size(), kLineFloats);
  const int64_t scores_at = values_at + round_up(value_packer.packed_size(), kLineFloats);

  const auto attend = [=](const Frame& frame, int64_t piece, float* scratch) {
    const StridedLoop::Offsets head = heads.offsets_at(piece / parts);
    const auto rows_from = [&](size_t operand, int64_t query) {
      float* data = frame.data(operand);
      return data == nullptr ? Target()
                             : Target{data + head[operand], row_strides[operand]}.at(query, 0);
    };
    key_packer.pack(frame.data(1) + head[1], scratch);
    value_packer.pack(frame.data(2) + head[2], scratch + values_at);
    const Target scores{scratch + scores_at, score_stride};
    std::array<const float*, kQueryBlock> table;
    std::array<float, kQueryBlock> shares;

    const Interval own = even_part(queries, parts, piece % parts, kTileRows);
    const int64_t blocks = ceil_div(own.size(), kQueryBlock);
    for (int64_t block = 0; block < blocks; ++block) {
      const Interval rows = even_part(own.size(), blocks, block, kTileRows);
      const int64_t first = own.begin + rows.begin;
      multiply(hardware, rows_of(rows_from(0, first), {rows.size(), depth}, table.data()),
               {scratch, depth, padded_keys}, {0, padded_keys}, {scores});
      hardware.kernels->exponentiate({scores,
                                      scores,
                                      shares.data(),
                                      {rows.size(), keys},
                                      op.scale,
                                      rows_from(4, first),
                                      op.zeroes_nan_weights});
      multiply(hardware, rows_of(scores, {rows.size(), keys}, table.data()),
               value_packer.panels(scratch + values_at), {0, width}, {rows_from(3, first)});
      hardware.kernels->scale_rows(rows_from(3, first), {rows.size(), width}, shares.data());
    }
  };
  const auto run = [=](const Frame& frame) {
    frame.team.for_each(tasks, [&](int64_t task, int thread) {
      const Interval own = even_part(pieces, tasks, task);
      for (int64_t piece = own.begin; piece < own.end; ++piece)
        attend(frame, piece, frame.scratch(thread));
    });
  };
  planning.steps.add_step("attention", operands, run,
                          (scores_at + kQueryBlock * score_stride) * kFloatBytes);
  return output;
}

}  // namespace ferrule::cpu
