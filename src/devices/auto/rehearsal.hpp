#pragma once

#include "runtime/executable.hpp"
#include "runtime/traced_model.hpp"

namespace ferrule {

/// With dynamic shapes an accelerator compiles its kernels at the first call. This makes that call,
/// on zeros of a usual size, so that no request has to wait for them.
void rehearse(Executable& executable, const TracedModel& model,
              const std::atomic<bool>& is_cancelled);

}  // namespace ferrule
