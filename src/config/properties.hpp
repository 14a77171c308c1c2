#pragma once

#include <span>
#include <string_view>

#include "ferrule/any.hpp"

namespace ferrule {

namespace keys {
inline constexpr const char* kFullDeviceName = "FULL_DEVICE_NAME";
inline constexpr const char* kInferenceNumThreads = "INFERENCE_NUM_THREADS";
inline constexpr const char* kInstructionSet = "CPU_INSTRUCTION_SET";
inline constexpr const char* kPerfCount = "PERF_COUNT";
}  // namespace keys

/// Every writable property, with the value in `given` or else its default. Throws, naming the key,
/// if one is unknown, read-only or has a value of the wrong kind.
AnyMap resolve_properties(const AnyMap& given);

/// Throws, listing the keys that there are, if `key` is not among them.
const Any& look_up_property(const AnyMap& properties, const std::string& key);

}  // namespace ferrule
