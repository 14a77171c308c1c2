#include "devices/cpu/unpackers.hpp"

#include "devices/cpu/hardware.hpp"

namespace ferrule::cpu {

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
