#pragma once

#include "devices/auto/shortlist.hpp"

namespace ferrule {

/// Runs the model on all the members that compile it, and shares the calls out among them.
std::unique_ptr<Executable> compile_as_ensemble(const SharedModel& model, Shortlist shortlist);

}  // namespace ferrule
