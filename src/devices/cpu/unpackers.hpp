#pragma once

#include "base/weights/weight_block.hpp"

// The packed forms that can stand in for their weights. Each unpacker is beside its packing.
namespace ferrule::cpu {

class Kernels;

extern const Unpacker kPanelUnpacker;
extern const Unpacker kScaledPanelUnpacker;
extern const Unpacker kCodePanelUnpacker;
extern const Unpacker kStripUnpacker;

/// Throws if there is none.
const Unpacker& unpacker_named(std::string_view name);
/// Throws unless unpacking stays within the form, and within a weight of `count` elements.
void require_stands_in(const StandIn& stand_in, element::Type type, int64_t count);
/// An unpacker knows the kernels that its form is for by their lanes.
const Kernels& kernels_with(int64_t lanes);

}  // namespace ferrule::cpu
