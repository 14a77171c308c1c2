#pragma once

// The library links nothing of ONNX Runtime's: it is handed a table of functions.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <exception>
#include <string>

namespace ferrule::ort {

inline constexpr const char* kProviderName = "FerruleExecutionProvider";

// ONNX Runtime's releases, by the N of 1.N.
/// The first with plugin providers. Every table that is given to ONNX Runtime is of this version.
inline constexpr uint32_t kOldestRelease = 23;
/// Tells a scalar from a tensor of unknown rank, and gives a shape without allocating.
inline constexpr uint32_t kReleaseWithRanks = 24;
/// Gives different names to the partitions of different subgraphs.
inline constexpr uint32_t kReleaseWithPartitionsInSubgraphs = 25;
/// Passes a partition the values that its If, Loop and Scan nodes read from around them.
inline constexpr uint32_t kReleaseWithCaptures = 27;

static_assert(ORT_API_VERSION >= kReleaseWithRanks, "the headers must be of 1.24 or later");

/// The one that has loaded the library.
inline uint32_t host_release = 0;
/// False for 1.23.0, which puts copies between two providers and then has no kernel for them.
inline bool host_can_split_models = true;

/// Calls `action`, and lets no exception out. The code is never ORT_EP_FAIL, which Python would
/// answer by running the model on its CPU provider.
OrtStatus* guarded(const auto& action) noexcept {
  const auto failure = [](const char* message) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, (std::string("Ferrule: ") + message).c_str());
  };
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return failure(error.what());
  } catch (...) {
    return failure("an unknown exception");
  }
}

}  // namespace ferrule::ort
