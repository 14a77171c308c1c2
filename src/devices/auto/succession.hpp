#pragma once

#include "devices/auto/shortlist.hpp"

namespace ferrule {

/// Runs the model on one member at a time: the first that compiles it, with the CPU standing in
/// meanwhile, and then the next whenever one fails.
std::unique_ptr<Executable> compile_in_succession(SharedModel model, Shortlist shortlist);

}  // namespace ferrule
