#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ferrule/any.hpp"

// Typed keys, under OpenVINO's names. `key(value)` makes an entry for a config, and
// `get_property(key)` returns the key's type.
namespace ferrule {

using PropertyEntry = std::pair<std::string, Any>;

template <class T>
struct ReadOnlyProperty {
  const char* key;

  constexpr const char* name() const { return key; }
  bool operator==(const std::string& name) const { return name == key; }
};

template <class T>
struct Property : ReadOnlyProperty<T> {
  PropertyEntry operator()(T value) const { return {this->key, std::move(value)}; }
};

namespace hint {

enum class PerformanceMode : uint8_t { LATENCY, THROUGHPUT, CUMULATIVE_THROUGHPUT };
constexpr auto spellings(PerformanceMode /*any*/) {
  return std::to_array<std::string_view>({"LATENCY", "THROUGHPUT", "CUMULATIVE_THROUGHPUT"});
}

enum class ExecutionMode : uint8_t { ACCURACY, PERFORMANCE };
constexpr auto spellings(ExecutionMode /*any*/) {
  return std::to_array<std::string_view>({"ACCURACY", "PERFORMANCE"});
}

enum class SchedulingCoreType : uint8_t { ANY_CORE, PCORE_ONLY, ECORE_ONLY };
constexpr auto spellings(SchedulingCoreType /*any*/) {
  return std::to_array<std::string_view>({"ANY_CORE", "PCORE_ONLY", "ECORE_ONLY"});
}

enum class Priority : uint8_t { LOW, MEDIUM, HIGH, DEFAULT = MEDIUM };
constexpr auto spellings(Priority /*any*/) {
  return std::to_array<std::string_view>({"LOW", "MEDIUM", "HIGH"});
}

enum class ModelDistributionPolicy : uint8_t { NONE, PIPELINE_PARALLEL };
constexpr auto spellings(ModelDistributionPolicy /*any*/) {
  return std::to_array<std::string_view>({"NONE", "PIPELINE_PARALLEL"});
}

inline constexpr Property<PerformanceMode> performance_mode{"PERFORMANCE_HINT"};
inline constexpr Property<int64_t> num_requests{"PERFORMANCE_HINT_NUM_REQUESTS"};
inline constexpr Property<ExecutionMode> execution_mode{"EXECUTION_MODE_HINT"};
inline constexpr Property<element::Type> inference_precision{"INFERENCE_PRECISION_HINT"};
inline constexpr Property<element::Type> kv_cache_precision{"KV_CACHE_PRECISION"};
inline constexpr Property<int64_t> dynamic_quantization_group_size{
    "DYNAMIC_QUANTIZATION_GROUP_SIZE"};
inline constexpr Property<bool> enable_cpu_pinning{"ENABLE_CPU_PINNING"};
inline constexpr Property<bool> enable_hyper_threading{"ENABLE_HYPER_THREADING"};
inline constexpr Property<SchedulingCoreType> scheduling_core_type{"SCHEDULING_CORE_TYPE"};
inline constexpr Property<Priority> model_priority{"MODEL_PRIORITY"};
inline constexpr Property<bool> allow_auto_batching{"ALLOW_AUTO_BATCHING"};
inline constexpr Property<ModelDistributionPolicy> model_distribution_policy{
    "MODEL_DISTRIBUTION_POLICY"};

}  // namespace hint

/// The keys of AUTO and MULTI, which serve any maker's devices.
namespace intel_auto {

enum class SchedulePolicy : uint8_t { DEVICE_PRIORITY, ROUND_ROBIN, DEFAULT = DEVICE_PRIORITY };
constexpr auto spellings(SchedulePolicy /*any*/) {
  return std::to_array<std::string_view>({"DEVICE_PRIORITY", "ROUND_ROBIN"});
}

inline constexpr Property<bool> enable_startup_fallback{"ENABLE_STARTUP_FALLBACK"};
inline constexpr Property<bool> enable_runtime_fallback{"ENABLE_RUNTIME_FALLBACK"};
inline constexpr Property<SchedulePolicy> schedule_policy{"SCHEDULE_POLICY"};

}  // namespace intel_auto

namespace hetero {

inline constexpr ReadOnlyProperty<int64_t> number_of_submodels{"HETERO_NUMBER_OF_SUBMODELS"};

}  // namespace hetero

namespace streams {

/// As many as THROUGHPUT would choose.
inline constexpr int64_t AUTO = -1;
/// One for each NUMA node.
inline constexpr int64_t NUMA = -2;
inline constexpr Property<int64_t> num{"NUM_STREAMS"};

}  // namespace streams

namespace log {

enum class Level : uint8_t { NO, ERR, WARNING, INFO, DEBUG, TRACE };
constexpr auto spellings(Level /*any*/) {
  return std::to_array<std::string_view>(
      {"LOG_NONE", "LOG_ERROR", "LOG_WARNING", "LOG_INFO", "LOG_DEBUG", "LOG_TRACE"});
}

inline constexpr Property<Level> level{"LOG_LEVEL"};

/// Receives each line of the log, without its newline.
using Sink = std::function<void(Level, std::string_view line)>;

}  // namespace log

namespace device {

struct Properties : Property<AnyMap> {
  using Property::operator();
  /// Settings for one device alone.
  PropertyEntry operator()(const std::string& device, AnyMap settings) const {
    return {key + ("_" + device), std::move(settings)};
  }
  PropertyEntry operator()(const std::string& device,
                           const std::same_as<PropertyEntry> auto&... settings) const {
    return (*this)(device, AnyMap{settings...});
  }
};

struct Priorities : Property<std::string> {
  /// One list, "GPU,CPU", or its items one by one.
  PropertyEntry operator()(std::string first, const auto&... rest) const {
    ((first.append(",").append(rest)), ...);
    return {key, std::move(first)};
  }
};

inline constexpr Properties properties{"DEVICE_PROPERTIES"};
inline constexpr Priorities priorities{"MULTI_DEVICE_PRIORITIES"};
inline constexpr ReadOnlyProperty<std::string> full_name{"FULL_DEVICE_NAME"};
inline constexpr ReadOnlyProperty<std::vector<std::string>> capabilities{
    "OPTIMIZATION_CAPABILITIES"};
inline constexpr ReadOnlyProperty<std::string> architecture{"DEVICE_ARCHITECTURE"};
inline constexpr ReadOnlyProperty<int64_t> max_threads{"MAX_NUM_THREADS"};
inline constexpr ReadOnlyProperty<std::string> type{"DEVICE_TYPE"};
inline constexpr ReadOnlyProperty<int64_t> compute_units{"GPU_EXECUTION_UNITS_COUNT"};
inline constexpr ReadOnlyProperty<int64_t> memory_bytes{"GPU_DEVICE_TOTAL_MEM_SIZE"};

namespace capability {

inline constexpr const char* EXPORT_IMPORT = "EXPORT_IMPORT";

}  // namespace capability

}  // namespace device

inline constexpr Property<int64_t> num_streams = streams::num;
inline constexpr Property<int64_t> inference_num_threads{"INFERENCE_NUM_THREADS"};
inline constexpr Property<bool> enable_profiling{"PERF_COUNT"};
inline constexpr Property<int64_t> auto_batch_timeout{"AUTO_BATCH_TIMEOUT"};
inline constexpr Property<std::string> cache_dir{"CACHE_DIR"};
inline constexpr Property<int64_t> cache_size_limit{"CACHE_SIZE_LIMIT"};
inline constexpr ReadOnlyProperty<bool> loaded_from_cache{"LOADED_FROM_CACHE"};
inline constexpr Property<std::string> cpu_instruction_set{"CPU_INSTRUCTION_SET"};
inline constexpr ReadOnlyProperty<std::vector<PropertyName>> supported_properties{
    "SUPPORTED_PROPERTIES"};
inline constexpr ReadOnlyProperty<std::vector<std::string>> available_devices{"AVAILABLE_DEVICES"};
inline constexpr ReadOnlyProperty<std::vector<std::string>> execution_devices{"EXECUTION_DEVICES"};
inline constexpr ReadOnlyProperty<int64_t> optimal_number_of_infer_requests{
    "OPTIMAL_NUMBER_OF_INFER_REQUESTS"};
inline constexpr ReadOnlyProperty<int64_t> optimal_batch_size{"OPTIMAL_BATCH_SIZE"};
inline constexpr ReadOnlyProperty<std::string> model_name{"NETWORK_NAME"};

/// A row of the property table, for help texts.
struct PropertyDescription {
  std::string key;
  bool is_writable;
  std::string values;
  /// "auto" where the device works it out; empty for a read-only key.
  std::string default_value;
  std::string help;
  /// The kinds of device that have it.
  std::vector<std::string> devices;
};

FERRULE_API std::vector<PropertyDescription> describe_properties();

/// The key under which `load_config` returns its sections, as a map from device to settings.
inline constexpr const char* kLoadedConfig = "LOAD_CONFIG";

/// Reads JSON of the form {"CPU": {"NUM_STREAMS": 2}}, given as text or as the path of a file, into
/// a config for `compile_model`. Other entries may be added to the result.
FERRULE_API AnyMap load_config(const std::filesystem::path& json_text_or_path);

}  // namespace ferrule
