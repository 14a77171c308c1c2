#include "devices/cpu/packing.hpp"

#include <algorithm>

namespace ferrule::cpu {
namespace {

StridedCopy panel_copy(const View& matrix, int64_t columns, const Kernels& kernels) {
  const size_t last = matrix.rank() - 1;
  Shape padded = matrix.shape;
  padded[last] = round_up(columns, kernels.lanes);
  return {element::f32, matrix.sliced(last, 0, columns),
          View::dense(padded).sliced(last, 0, columns)};
}

}  // namespace

int64_t packed_size(int64_t depth, int64_t columns, const Kernels& kernels) {
  return depth * round_up(columns, kernels.lanes);
}

Packer::Packer(const View& matrix, const Kernels& kernels)
    : depth_(matrix.axes(0, matrix.rank() - 1).size()),
      columns_(matrix.shape.back()),
      padded_columns_(round_up(columns_, kernels.lanes)),
      width_(kernels.panel_width),
      column_stride_(matrix.strides.back()),
      full_panel_(panel_copy(matrix, width_, kernels)),
      last_panel_(panel_copy(matrix, columns_ % width_, kernels)) {}

void Packer::pack(const float* matrix, float* packed, Interval panels) const {
  for (int64_t column = panels.begin * width_; column < panels.end * width_; column += width_) {
    float* panel = packed + column * depth_;
    const bool is_full = column + width_ <= columns_;
    // The padding is never stored, but leftovers there could be subnormal, and slow.
    if (!is_full) std::fill(panel, packed + packed_size(), 0.0F);
    (is_full ? full_panel_ : last_panel_).run(matrix + column * column_stride_, panel);
  }
}

Operand plan_packing(const Planning& planning, const Operand& weights, const View& matrices,
                     size_t batch_axes) {
  const Kernels& kernels = *planning.hardware.kernels;
  const Packer packer(matrices.axes(batch_axes, matrices.rank()), kernels);
  const StridedLoop batches{matrices.axes(0, batch_axes)};
  const int64_t size = batches.size() * packer.packed_size();
  const int64_t panels = batches.size() * packer.panel_count();
  const int64_t tasks = planning.tasks_for(Hardware::cycles_to_stream(2 * size));

  const auto pack = [=](Team& team, const float* source, float* packed) {
    team.for_each(tasks, [&](int64_t task, int /*thread*/) {
      const Interval share = even_part(panels, tasks, task);
      for (int64_t index = share.begin; index < share.end; ++index) {
        const auto [batch, panel] = std::div(index, packer.panel_count());
        packer.pack(source + batches.offsets_at(batch)[0], packed + batch * packer.packed_size(),
                    {panel, panel + 1});
      }
    });
  };
  if (weights.weight) {
    Shape form = matrices.shape;
    form.push_back(static_cast<int64_t>(batch_axes));
    return planning.steps.prepared(
        weights.weight, {"panels", form}, View::dense({size}), [&](void* packed) {
          pack(planning.steps.team(), weights.weight.data<float>(), static_cast<float*>(packed));
        });
  }
  Operand packed = planning.allocate(View::dense({size}));
  planning.steps.add_step("pack", {weights, packed}, [pack](const Frame& frame) {
    pack(frame.team, frame.data(0), frame.data(1));
  });
  return packed;
}

}  // namespace ferrule::cpu
