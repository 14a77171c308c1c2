#include "devices/cpu/unpackers.hpp"

#include "base/limits.hpp"
#include "devices/cpu/hardware.hpp"

namespace ferrule::cpu {
namespace {

bool lies_within(const View& view, int64_t count) {
  int64_t room = count - 1;
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    const int64_t steps = view.shape[axis] - 1, stride = view.strides[axis];
    if (stride < -kMaxElements || stride > kMaxElements) return false;
    if (steps > 0 && (stride < 0 || stride > room / steps)) return false;
    room -= steps * stride;
  }
  return room >= 0;
}

bool stands_in(const StandIn& stand_in, element::Type type, int64_t count) {
  const auto& [unpacker, parameters, form] = stand_in;
  const int64_t rest = std::ssize(parameters) - static_cast<int64_t>(unpacker->numbers);
  if (rest <= 0 || rest % 2 != 0 || rest / 2 > kMaxRank) return false;
  const View view = view_after(parameters, unpacker->numbers);
  // Each element takes a bit or more.
  if (view.size() < std::max<int64_t>(count, 1) || view.size() / 8 > form.size) return false;
  if (!lies_within(view, count)) return false;
  const std::optional<int64_t> bytes = unpacker->packed_bytes(parameters, type);
  return bytes && *bytes <= form.size;
}

}  // namespace

void require_stands_in(const StandIn& stand_in, element::Type type, int64_t count) {
  require(stands_in(stand_in, type, count), "it is damaged: its {} do not suit their weight",
          stand_in.unpacker->name);
}

const Unpacker& unpacker_named(std::string_view name) {
  for (const Unpacker* unpacker :
       {&kPanelUnpacker, &kScaledPanelUnpacker, &kCodePanelUnpacker, &kStripUnpacker}) {
    if (unpacker->name == name) return *unpacker;
  }
  fail("there is no packed form '{}'", name);
}

const Kernels& kernels_with(int64_t lanes) {
  for (const InstructionSet& set : available_instruction_sets()) {
    if (set.kernels->lanes == lanes) return *set.kernels;
  }
  fail("this CPU has no vectors of {} lanes", lanes);
}

}  // namespace ferrule::cpu
