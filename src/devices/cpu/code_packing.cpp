#include "devices/cpu/code_packing.hpp"

namespace ferrule::cpu {

CodePacking::CodePacking(const Kernels& kernels, const View& matrices, size_t batch_axes,
                         int64_t segment_bytes)
    : kernels_(&kernels),
      matrices_(matrices),
      batch_axes_(batch_axes),
      segment_bytes_(segment_bytes),
      columns_(matrices.shape.back()),
      words_(segment_bytes == 0
                 ? 0
                 : depth().size() / segment_bytes * ceil_div(segment_bytes, kWordBytes)) {}

std::function<void(Team&, const uint8_t*, float*)> CodePacking::packer(const Planning& planning,
                                                                       bool is_unsigned) const {
  std::vector<int64_t> offsets;
  StridedLoop{depth()}.for_each([&, next = int64_t{0}](const StridedLoop::Offsets& at) mutable {
    offsets.push_back(at[0]);
    if (++next % segment_bytes_ == 0) {
      offsets.resize(round_up(std::ssize(offsets), kWordBytes), CodeColumns::kNowhere);
    }
  });
  const StridedLoop batches{matrices_.axes(0, batch_axes_)};
  const int64_t width = kernels_->panel_width, panel_count = ceil_div(columns_, width);
  const int64_t tasks = planning.tasks_for(batches.size() * matrix_size());  // a word a cycle

  return [=, *this](Team& team, const uint8_t* source, float* packed) {
    const int64_t stride = matrices_.strides.back();
    team.for_each(tasks, [&](int64_t task, int /*thread*/) {
      const Interval share = even_part(batches.size() * panel_count, tasks, task);
      for (int64_t index = share.begin; index < share.end; ++index) {
        const int64_t batch = index / panel_count, column = index % panel_count * width;
        kernels_->codes().pack({source + batches.offsets_at(batch)[0] + column * stride, offsets,
                                stride, std::min(width, columns_ - column), is_unsigned},
                               const_cast<float*>(panels(packed, batch).at(column)));
      }
    });
  };
}

Operand CodePacking::plan(const Planning& planning, const Operand& source) const {
  StepBuilder& steps = planning.steps;
  const bool is_unsigned = source.type == element::u8;
  const View all = View::dense({matrices_.axes(0, batch_axes_).size() * matrix_size()});
  if (source.weight) {
    Shape form = matrices_.shape;
    form.push_back(segment_bytes_);
    const auto fill = [&](void* packed) {
      packer(planning, is_unsigned)(steps.team(), static_cast<uint8_t*>(source.weight.data()),
                                    static_cast<float*>(packed));
    };
    return steps.prepared(source.weight, {"panels of codes", form}, all, fill, element::f32);
  }
  Operand packed = planning.allocate(all);
  steps.add_step("pack", {source, packed},
                 [pack = packer(planning, is_unsigned)](const Frame& frame) {
                   pack(frame.team, frame.data<uint8_t>(0), frame.data(1));
                 });
  return packed;
}

}  // namespace ferrule::cpu
