#pragma once

#include "base/weight_block.hpp"

// The packed forms that can stand in for their weights. Each unpacker is beside its packing.
namespace ferrule::cpu {

class Kernels;

extern const Unpacker kPanelUnpacker;
extern const Unpacker kScaledPanelUnpacker;
extern const Unpacker kCodePanelUnpacker;
extern const Unpacker kStripUnpacker;

/// Throws if there is none.
const Unpacker& unpacker_named(std::string_view name);
/// An unpacker knows the kernels that its form is for by their lanes.
const Kernels& kernels_with(int64_t lanes);

}  // namespace ferrule::cpu
