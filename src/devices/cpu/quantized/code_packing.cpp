#include "devices/cpu/quantized/code_packing.hpp"

#include "devices/cpu/unpackers.hpp"

namespace ferrule::cpu {
namespace {

// Its parameters are the lanes, the batch axes, a segment's bytes, and whether codes are unsigned.
void unpack_code_panels(const Shape& form, const std::byte* packed, void* weight) {
  CodePacking(kernels_with(form[0]), view_after(form, 4), form[1], form[2])
      .unpack(reinterpret_cast<const float*>(packed), form[3] != 0, static_cast<uint8_t*>(weight));
}

std::optional<int64_t> bytes_of_code_panels(const Shape& form, element::Type type) {
  const View matrices = view_after(form, 4);
  const int64_t batch_axes = form[1], segment_bytes = form[2];
  if (element::size_of(type) != 1 || batch_axes < 0 || batch_axes >= matrices.rank() ||
      segment_bytes <= 0 ||
      matrices.axes(batch_axes, matrices.rank() - 1).size() % segment_bytes != 0)
    return std::nullopt;
  return CodePacking(kernels_with(form[0]), matrices, batch_axes, segment_bytes).size() *
         kWordBytes;
}

}  // namespace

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

std::vector<int64_t> CodePacking::offsets() const {
  std::vector<int64_t> offsets;
  StridedLoop{depth()}.for_each([&, next = int64_t{0}](const StridedLoop::Offsets& at) mutable {
    offsets.push_back(at[0]);
    if (++next % segment_bytes_ == 0) {
      offsets.resize(round_up(std::ssize(offsets), kWordBytes), CodeColumns::kNowhere);
    }
  });
  return offsets;
}

std::function<void(Team&, const uint8_t*, float*)> CodePacking::packer(const Planning& planning,
                                                                       bool is_unsigned) const {
  const StridedLoop batches{matrices_.axes(0, batch_axes_)};
  const int64_t width = kernels_->panel_width, panel_count = ceil_div(columns_, width);
  const int64_t tasks = planning.tasks_for(batches.size() * matrix_size());  // a word a cycle

  return [=, *this, offsets = offsets()](Team& team, const uint8_t* source, float* packed) {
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
  const View all = View::dense({size()});
  if (source.weight) {
    const Shape form = followed_by_view(
        {kernels_->lanes, static_cast<int64_t>(batch_axes_), segment_bytes_, is_unsigned ? 1 : 0},
        matrices_);
    const auto fill = [&](void* packed) {
      packer(planning, is_unsigned)(steps.team(),
                                    static_cast<uint8_t*>(on_loan(source.weight).data()),
                                    static_cast<float*>(packed));
      steps.stand_in_for(source.weight, kCodePanelUnpacker, form);
    };
    return steps.prepared(source.weight, {kCodePanelUnpacker.name, form}, all, fill, element::f32);
  }
  Operand packed = planning.allocate(all);
  steps.add_step("pack", {source, packed},
                 [pack = packer(planning, is_unsigned)](const Frame& frame) {
                   pack(frame.team, frame.data<uint8_t>(0), frame.data(1));
                 });
  return packed;
}

void CodePacking::unpack(const float* packed, bool is_unsigned, uint8_t* source) const {
  const std::vector<int64_t> places = offsets();
  const StridedLoop batches{matrices_.axes(0, batch_axes_)};
  for (int64_t index = 0; index < batches.size() * columns_; ++index) {
    const auto [batch, column] = std::div(index, columns_);
    const int64_t first = column - column % kernels_->panel_width;
    const int64_t width =
        round_up(std::min(kernels_->panel_width, columns_ - first), kernels_->lanes);
    const auto* words = reinterpret_cast<const uint8_t*>(panels(packed, batch).at(first) +
                                                         kCodePanelHeader * width + column - first);
    uint8_t* own = source + batches.offsets_at(batch)[0] + column * matrices_.strides.back();
    for (int64_t k = 0; k < std::ssize(places); ++k) {
      if (places[k] == CodeColumns::kNowhere) continue;
      const int64_t byte = k % kWordBytes;
      own[places[k]] = words[(k - byte) * width + byte] ^ (is_unsigned ? 0x80 : 0);
    }
  }
}

const Unpacker kCodePanelUnpacker{"panels of codes", unpack_code_panels, 4, bytes_of_code_panels};

}  // namespace ferrule::cpu
