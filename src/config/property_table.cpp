#include "config/property_table.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ferrule {
namespace {

using Values = PropertyRow::Values;

std::string listed(std::span<const std::string_view> words) {
  return join(std::vector<std::string>(words.begin(), words.end()));
}

template <const auto& kWords>
Values one_of() {
  return {listed(kWords),
          [](const Any& value) { return Any(std::string(kWords[value.index_among(kWords)])); }};
}

template <Spelt T>
Values one_of() {
  return {listed(spellings(T())), [](const Any& value) { return Any(value.as<T>()); }};
}

Any parse_count(const Any& value) {
  const auto count = value.as<int64_t>();
  require(count >= 0, "expected 0 or more, but found {}", count);
  return count;
}

Any parse_streams(const Any& value) {
  const std::string word = to_upper(trim(value.as<std::string>()));
  if (word == "AUTO" || word == "-1") return streams::AUTO;
  if (word == "NUMA" || word == "-2") return streams::NUMA;
  require(word.find_first_not_of("0123456789") == std::string::npos && value.as<int64_t>() > 0,
          "expected 1 or more, AUTO or NUMA, but found '{}'", value.as<std::string>());
  return value.as<int64_t>();
}

Any parse_log_level(const Any& value) {
  const std::string word = to_upper(trim(value.as<std::string>()));
  const auto levels = spellings(log::Level());
  const bool lacks_prefix = std::ranges::count(levels, "LOG_" + word) > 0;
  return (lacks_prefix ? Any("LOG_" + word) : value).as<log::Level>();
}

Any parse_folder(const Any& value) {
  const auto path = value.as<std::string>();
  require(path.find('\0') == std::string::npos, "a path cannot hold a null character");
  // No shell has seen a path from a program or a JSON file, and nobody wants a folder named "~".
  if (path != "~" && !path.starts_with("~/")) return path;
  const char* home = std::getenv("HOME");
  require(home != nullptr && *home != '\0', "'{}' starts with ~, but HOME is not set", path);
  return home + path.substr(1);
}

// OpenVINO has a word for the default.
template <Spelt T>
Values one_of_or_default() {
  return {listed(spellings(T())), [](const Any& value) {
            const bool is_default = to_upper(trim(value.as<std::string>())) == "DEFAULT";
            return Any(is_default ? T::DEFAULT : value.as<T>());
          }};
}

// OpenVINO's is a set, of which HETERO takes one member.
Any parse_distribution(const Any& value) {
  const std::string word(trim(value.as<std::string>(), " {}"));
  return Any(word.empty() ? "NONE" : word).as<hint::ModelDistributionPolicy>();
}

// The virtual device checks it, since it can say what is available.
Any parse_priorities(const Any& value) { return std::string(trim(value.as<std::string>())); }

PropertyRow on(std::vector<std::string_view> kinds, PropertyRow row) {
  row.devices = std::move(kinds);
  return row;
}

PropertyRow only_on(std::string_view kind, PropertyRow row) { return on({kind}, std::move(row)); }

PropertyRow on_virtual(PropertyRow row) {
  return on({"AUTO", "MULTI", "HETERO", "BATCH"}, std::move(row));
}

PropertyRow on_all(PropertyRow row) {
  return on({"CPU", "GPU", "AUTO", "MULTI", "HETERO", "BATCH"}, std::move(row));
}

PropertyRow staying_writable(PropertyRow row) {
  row.stays_writable = true;
  return row;
}

constexpr auto kPrecisions =
    std::to_array<std::string_view>({"f32", "bf16", "f16", "i16", "dynamic", "undefined"});
constexpr auto kCachePrecisions =
    std::to_array<std::string_view>({"dynamic", "f32", "bf16", "f16", "i8", "u8", "u4"});
constexpr auto kInstructionSets = std::to_array<std::string_view>(
    {"AUTO", "AVX512_VNNI", "AVX512", "AVX2_VNNI", "AVX2", "SSSE3", "NEON"});

std::vector<PropertyRow> make_table() {
  const Values yes_or_no{"YES, NO", [](const Any& value) { return Any(value.as<bool>()); }};
  const Values count{"0 or more", parse_count};
  const auto setting = [](auto property, Values values, Any initial, std::string_view help) {
    return PropertyRow{property.name(), std::move(values), std::move(initial), false, help};
  };
  const auto automatic = [](auto property, Values values, Any initial, std::string_view help) {
    return PropertyRow{property.name(), std::move(values), std::move(initial), true, help};
  };
  const auto fact = [](auto property, std::string values, std::string_view help) {
    return PropertyRow{property.name(), {std::move(values)}, {}, false, help};
  };
  return {
      on_all(setting(hint::performance_mode, one_of<hint::PerformanceMode>(),
                     hint::PerformanceMode::LATENCY,
                     "The goal. CUMULATIVE_THROUGHPUT has AUTO use all its devices, and is "
                     "otherwise THROUGHPUT.")),
      on_all(setting(
          hint::num_requests, count, 0,
          "The most requests that will run at once, which caps the streams; 0 for no cap.")),
      automatic(
          num_streams, {"1 or more, AUTO, NUMA", parse_streams}, 1,
          "Inferences that can run at once. AUTO means THROUGHPUT, and NUMA one for each node."),
      only_on("CPU", automatic(inference_num_threads, count, 0,
                               "Threads in all the streams together; 0 leaves it to the hint.")),
      only_on("CPU", automatic(hint::enable_cpu_pinning, yes_or_no, true,
                               "Keeps each thread on one core.")),
      only_on("CPU", automatic(hint::enable_hyper_threading, yes_or_no, true,
                               "Uses every hardware thread of a core.")),
      only_on("CPU",
              setting(hint::scheduling_core_type, one_of<hint::SchedulingCoreType>(),
                      hint::SchedulingCoreType::ANY_CORE, "Which cores of a hybrid CPU to use.")),
      on_all(setting(hint::execution_mode, one_of<hint::ExecutionMode>(),
                     hint::ExecutionMode::ACCURACY,
                     "PERFORMANCE allows cheaper arithmetic: int16 products on the CPU, and f16 "
                     "layers on a GPU.")),
      setting(hint::inference_precision, one_of<kPrecisions>(), element::f32,
              "The least precision allowed. It reads back as the one in use."),
      setting(hint::kv_cache_precision, one_of<kCachePrecisions>(), "dynamic",
              "The least precision allowed for a decoder's cache. It reads back as dynamic: the "
              "model's own."),
      setting(hint::dynamic_quantization_group_size, count, 0,
              "Allows activations to be quantised in groups of this size. It reads back as 0: they "
              "never are."),
      only_on("CPU", automatic(cpu_instruction_set, one_of<kInstructionSets>(), "AUTO",
                               "Which kernels to run.")),
      on_all(setting(cache_dir, {"a folder", parse_folder}, "",
                     "Where models, and a GPU's compiled kernels, are kept for later runs.")),
      on_all(setting(cache_size_limit, count, int64_t{16} << 30,
                     "The most bytes that Ferrule keeps there; 0 for no limit.")),
      on_all(setting(enable_profiling, yes_or_no, false,
                     "Times each step, for a request's profiling info.")),
      on_all(setting(log::level, {listed(spellings(log::Level())), parse_log_level}, log::Level::NO,
                     "What to log: warnings, or from LOG_INFO the whole explanation.")),
      on_virtual(setting(device::priorities, {"a list of devices", parse_priorities}, "",
                         "What follows the colon in the device's name.")),
      only_on("AUTO", setting(intel_auto::enable_startup_fallback, yes_or_no, true,
                              "Serves on the CPU while the chosen device compiles.")),
      on({"AUTO", "MULTI"},
         setting(intel_auto::enable_runtime_fallback, yes_or_no, true,
                 "Gives up a device that fails, and reruns its requests on another.")),
      on({"AUTO", "MULTI"},
         setting(hint::model_priority, one_of_or_default<hint::Priority>(), hint::Priority::DEFAULT,
                 "A model keeps off the devices of those with a higher one, if it has another.")),
      on({"AUTO", "MULTI"},
         setting(intel_auto::schedule_policy, one_of_or_default<intel_auto::SchedulePolicy>(),
                 intel_auto::SchedulePolicy::DEFAULT,
                 "Which of several idle devices takes a request.")),
      only_on("HETERO",
              setting(hint::model_distribution_policy,
                      {listed(spellings(hint::ModelDistributionPolicy())), parse_distribution},
                      hint::ModelDistributionPolicy::NONE,
                      "PIPELINE_PARALLEL divides a model by the devices' memory.")),
      on_all(setting(hint::allow_auto_batching, yes_or_no, true,
                     "NO keeps requests from being batched.")),
      on({"GPU", "BATCH"},
         staying_writable(setting(
             auto_batch_timeout, count, 1000,
             "The milliseconds that a request waits for its batch to "
             "fill; on a GPU alone, 0 by default. It can be set on a compiled model too."))),
      on_all(fact(supported_properties, "map", "Each key, with RW or RO.")),
      fact(available_devices, "list", "Of a device: the numbers of its instances."),
      on_all(fact(device::full_name, "text", "Of a device: its product name.")),
      fact(device::capabilities, "list",
           "Of a device: the arithmetic that it has fast kernels for, and EXPORT_IMPORT."),
      only_on("CPU", fact(device::max_threads, "number",
                          "Of a device: the hardware threads that this process may use.")),
      only_on("CPU", fact(device::architecture, "intel64, arm64",
                          "Of a device: its family of instruction sets.")),
      fact(device::type, "discrete, integrated",
           "Of a device: whether it has its own memory or shares the host's."),
      only_on("GPU", fact(device::compute_units, "number", "Of a device: its compute units.")),
      only_on("GPU", fact(device::memory_bytes, "number", "Of a device: its memory, in bytes.")),
      on_all(fact(optimal_number_of_infer_requests, "number",
                  "Of a compiled model: how many requests keep every stream busy.")),
      on({"GPU", "BATCH"},
         fact(optimal_batch_size, "number",
              "Of a compiled model: how many of its inferences, as one batch, would "
              "fill the device.")),
      on_all(fact(execution_devices, "list", "Of a compiled model: where it runs.")),
      on_all(fact(loaded_from_cache, "YES, NO",
                  "Of a compiled model: whether it was found under CACHE_DIR.")),
      on_all(fact(model_name, "text", "Of a compiled model: the name in its file.")),
      on_virtual(fact(device::properties, "map",
                      "Of a compiled model: each device in use, with its values in force.")),
      only_on("HETERO", fact(hetero::number_of_submodels, "number",
                             "Of a compiled model: the parts that it is cut into.")),
  };
}

}  // namespace

bool PropertyRow::is_for(std::string_view device) const {
  return std::ranges::count(devices, kind_of(device)) > 0;
}

void PropertyRow::require_for(std::string_view device) const {
  if (!is_for(device)) fail("{} is a property of {}, not of {}", key, listed(devices), device);
}

std::span<const PropertyRow> property_table() {
  static const auto& table = *new std::vector(make_table());  // threads may outlast the statics
  return table;
}

const PropertyRow& find_property(std::string_view key) {
  const std::string wanted = to_upper(trim(key));
  const auto found = std::ranges::find(property_table(), wanted, &PropertyRow::key);
  if (found != property_table().end()) return *found;
  require(!is_known_name(wanted),
          "{} is a device, not a property: put its section under DEVICE_PROPERTIES, or read it "
          "with load_config",
          wanted);
  std::vector<std::string_view> keys;
  for (const PropertyRow& row : property_table()) keys.push_back(row.key);
  fail("unknown property '{}'; did you mean {}?", key, nearest(wanted, keys));
}

PropertyEntry parse_setting(std::string_view key, const Any& value) {
  require(!to_upper(trim(key)).starts_with(device::properties.name()),
          "{} is only for compile_model, and for a virtual device's section", key);
  const PropertyRow& row = find_property(key);
  require(row.is_writable(), "the property {} is read-only", row.key);
  return {std::string(row.key), concerning(row.key, [&] { return row.values.parse(value); })};
}

std::vector<PropertyDescription> describe_properties() {
  std::vector<PropertyDescription> descriptions;
  for (const PropertyRow& row : property_table()) {
    const std::string initial = row.is_automatic ? "auto" : row.default_value.as<std::string>();
    descriptions.push_back({std::string(row.key),
                            row.is_writable(),
                            row.values.description,
                            row.is_writable() ? initial : "",
                            std::string(row.help),
                            {row.devices.begin(), row.devices.end()}});
  }
  return descriptions;
}

}  // namespace ferrule
