#pragma once

#include <optional>

#include "ort.hpp"

namespace ferrule::ort {

/// What `SetIntraOpNumThreads` has set, unless that is what ONNX Runtime would choose anyway.
std::optional<int64_t> chosen_thread_count(Ort::ConstSessionOptions options);

}  // namespace ferrule::ort
