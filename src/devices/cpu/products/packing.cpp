#include "devices/cpu/products/packing.hpp"

#include <algorithm>

#include "devices/cpu/unpackers.hpp"

namespace ferrule::cpu {
namespace {

// Where the first columns of a matrix lie in a panel.
View in_panel(const View& matrix, int64_t columns, int64_t lanes) {
  Shape padded = matrix.shape;
  padded.back() = round_up(columns, lanes);
  return View::dense(padded).sliced(matrix.rank() - 1, 0, columns);
}

StridedCopy panel_copy(const View& matrix, int64_t columns, const Kernels& kernels) {
  return {element::f32, matrix.sliced(matrix.rank() - 1, 0, columns),
          in_panel(matrix, columns, kernels.lanes)};
}

// Its parameters are the lanes, the width of a panel, and the number of batch axes.
void unpack_panels(const Shape& parameters, const std::byte* packed, void* weight) {
  const int64_t lanes = parameters[0], width = parameters[1], batch_axes = parameters[2];
  const View matrices = view_after(parameters, 3);
  const View matrix = matrices.axes(batch_axes, matrices.rank());
  const int64_t columns = matrix.shape.back(), depth = matrix.size() / columns;
  StridedLoop{matrices.axes(0, batch_axes)}.for_each([&](const auto& at) {
    for (int64_t first = 0; first < columns; first += width) {
      const int64_t count = std::min(width, columns - first);
      StridedCopy(element::f32, in_panel(matrix, count, lanes),
                  matrix.sliced(matrix.rank() - 1, 0, count))
          .run(packed, static_cast<float*>(weight) + at[0] + first * matrix.strides.back());
      packed += depth * round_up(count, lanes) * kFloatBytes;
    }
  });
}

std::optional<int64_t> bytes_of_panels(const Shape& parameters, element::Type type) {
  const Kernels& kernels = kernels_with(parameters[0]);
  const int64_t width = parameters[1], batch_axes = parameters[2];
  const View matrices = view_after(parameters, 3);
  if (type != element::f32 || width <= 0 || width % kernels.lanes != 0 || batch_axes < 0 ||
      batch_axes >= matrices.rank())
    return std::nullopt;
  const int64_t columns = matrices.shape.back();
  return packed_size(matrices.size() / columns, columns, kernels) * kFloatBytes;
}

}  // namespace

const Unpacker kPanelUnpacker{"panels", unpack_panels, 3, bytes_of_panels};

int64_t packed_size(int64_t depth, int64_t columns, const Kernels& kernels) {
  return depth * round_up(columns, kernels.lanes);
}

Packer::Packer(const View& matrix, const Kernels& kernels, std::optional<int64_t> width)
    : depth_(matrix.axes(0, matrix.rank() - 1).size()),
      columns_(matrix.shape.back()),
      padded_columns_(round_up(columns_, kernels.lanes)),
      width_(width.value_or(kernels.panel_width)),
      column_stride_(matrix.strides.back()),
      full_panel_(panel_copy(matrix, width_, kernels)),
      last_panel_(panel_copy(matrix, columns_ % width_, kernels)) {}

void Packer::pack(const float* matrix, float* packed, Interval panels) const {
  for (int64_t column = panels.begin * width_; column < panels.end * width_; column += width_) {
    float* panel = packed + column * depth_;
    const bool is_full = column + width_ <= columns_;
    // Nothing reads the padding's results, but leftovers there could be subnormal, and slow.
    if (!is_full) std::fill(panel, packed + packed_size(), 0.0F);
    (is_full ? full_panel_ : last_panel_).run(matrix + column * column_stride_, panel);
  }
}

Packing::Packing(const Planning& planning, const View& matrices, size_t batch_axes,
                 std::optional<int64_t> width)
    : kernels_(planning.hardware.kernels),
      matrices_(matrices),
      batch_axes_(batch_axes),
      width_(width.value_or(kernels_->panel_width)),
      count_(element_count(std::span(matrices.shape).first(batch_axes))),
      depth_(element_count({matrices.shape.begin() + batch_axes, matrices.shape.end() - 1})),
      matrix_size_(packed_size(depth_, matrices.shape.back(), *kernels_)),
      tasks_(planning.tasks_for(Hardware::cycles_to_stream(2 * size()))) {}

void Packing::run(Team& team, const float* source, float* packed) const {
  const Packer packer(matrices_.axes(batch_axes_, matrices_.rank()), *kernels_, width_);
  const StridedLoop batches{matrices_.axes(0, batch_axes_)};
  team.for_each(tasks_, [&](int64_t task, int /*thread*/) {
    const Interval share = even_part(count_ * packer.panel_count(), tasks_, task);
    for (int64_t index = share.begin; index < share.end; ++index) {
      const auto [batch, panel] = std::div(index, packer.panel_count());
      packer.pack(source + batches.offsets_at(batch)[0], packed + batch * matrix_size_,
                  {panel, panel + 1});
    }
  });
}

Operand Packing::plan(const Planning& planning, const Operand& source) const {
  StepBuilder& steps = planning.steps;
  if (source.weight) {
    const Shape form =
        followed_by_view({kernels_->lanes, width_, static_cast<int64_t>(batch_axes_)}, matrices_);
    const auto fill = [&](void* packed) {
      run(steps.team(), on_loan(source.weight).data<float>(), static_cast<float*>(packed));
      steps.stand_in_for(source.weight, kPanelUnpacker, form);
    };
    return steps.prepared(source.weight, {kPanelUnpacker.name, form}, View::dense({size()}), fill);
  }
  Operand packed = planning.allocate(View::dense({size()}));
  steps.add_step("pack", {source, packed}, [packing = *this](const Frame& frame) {
    packing.run(frame.team, frame.data(0), frame.data(1));
  });
  return packed;
}

}  // namespace ferrule::cpu
