#include "options.hpp"

#include <fmt/format.h>

#include <onnxruntime_session_options_config_keys.h>
#include <algorithm>
#include <array>

#include "ferrule/error.hpp"
#include "ferrule/properties.hpp"
#include "ferrule/shape_text.hpp"
#include "thread_count.hpp"

namespace ferrule::ort {
namespace {

// How ONNX Runtime files a provider's options among the session's.
constexpr std::string_view kOptionPrefix = "ep.ferruleexecutionprovider.";

std::string in_upper_case(std::string text) {
  for (char& c : text) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return text;
}

bool may_use_cpu(const std::string& device) {
  return device.find("CPU") != std::string::npos || device.find("GPU") == std::string::npos;
}

void set_precision(Options& options, const std::string& value) {
  const std::array<PropertyEntry, 3> settings{hint::inference_precision(element::f32),
                                              hint::inference_precision(element::f16),
                                              hint::execution_mode(hint::ExecutionMode::ACCURACY)};
  constexpr auto words = std::to_array<std::string_view>({"FP32", "FP16", "ACCURACY"});
  const auto& [key, setting] = settings.at(Any(value).index_among(words));
  options.config[key] = setting;
}

void set_device(Options& options, const std::string& value) {
  options.device = in_upper_case(value);
  erase(options.device, ' ');
  // The OpenVINO provider's older spelling: GPU.1_FP16.
  if (const size_t suffix = options.device.find("_FP"); suffix != std::string::npos) {
    set_precision(options, options.device.substr(suffix + 1));
    options.device.resize(suffix);
  }
}

// Settings that were made for another device must not stop a session.
void ignore_on_this_device(Options& options, std::string_view key) {
  options.warnings.push_back(
      fmt::format("The option {} has no effect on {}.", key, options.device));
}

void set_threads(Options& options, const std::string& value) {
  if (!may_use_cpu(options.device)) return ignore_on_this_device(options, "num_of_threads");
  options.config[inference_num_threads.name()] = value;
}

void set_priority(Options& options, const std::string& value) {
  Any(value).index_among(std::to_array<std::string_view>({"LOW", "MEDIUM", "HIGH", "DEFAULT"}));
  if (!options.device.starts_with("AUTO") && !options.device.starts_with("MULTI")) {
    return ignore_on_this_device(options, "model_priority");
  }
  options.config[hint::model_priority.name()] = value;
}

void set_shapes(Options& options, const std::string& value) {
  for (const auto& [name, inside] : parse_brackets(value)) {
    if (!options.shapes.emplace(name, parse_shape(inside)).second) {
      throw Error("an input takes one pair of brackets");
    }
  }
}

void add_loaded_config(Options& options, const std::string& value) {
  options.config.merge(load_config(value));
}

template <const auto& kProperty>
void set_property(Options& options, const std::string& value) {
  options.config[kProperty.name()] = value;
}

struct Option {
  std::string_view key;
  void (*apply)(Options&, const std::string& value);
  /// For one that has no `apply`: why it means nothing here.
  std::string_view remark = {};
};

// Those of the OpenVINO provider, in the order in which they are applied.
constexpr auto kOptions = std::to_array<Option>({
    {"device_type", set_device},
    {"precision", set_precision},
    {"num_of_threads", set_threads},
    {"num_streams", set_property<num_streams>},
    {"cache_dir", set_property<cache_dir>},
    {"model_priority", set_priority},
    {"reshape_input", set_shapes},
    {"disable_dynamic_shapes",
     [](Options& options, const std::string& value) {
       options.compiles_for_each_shape = Any(value).as<bool>();
     }},
    {"load_config", add_loaded_config},
    {"context", nullptr, "Ferrule makes its own OpenCL context"},
    {"device_id", nullptr, "device_type chooses the device"},
    {"device_luid", nullptr, "device_type chooses the device"},
    {"enable_causallm", nullptr, "a decoder keeps its cache in its inputs and outputs"},
    {"enable_opencl_throttling", nullptr, "it is a setting of Intel's driver"},
    {"enable_qdq_optimizer", nullptr, "it is for Intel's NPU"},
    {"layout", nullptr, "Ferrule chooses layouts itself"},
});

void apply_option(const Option& option, const std::string& value, Options& options) try {
  if (option.apply != nullptr) return option.apply(options, value);
  options.warnings.push_back(
      fmt::format("The option {} has no effect: {}.", option.key, option.remark));
} catch (const Error& cause) {
  throw Error(fmt::format("the option {}: {}", option.key, cause.what()));
}

// Any of Ferrule's own properties may be an option too.
void add_property(const std::string& key, const std::string& value, Options& options) {
  const std::string name = in_upper_case(key);
  if (std::ranges::count(describe_properties(), name, &PropertyDescription::key) == 0 &&
      !name.starts_with(device::properties.name())) {
    std::vector<std::string_view> keys;
    for (const Option& option : kOptions) {
      if (option.apply != nullptr) keys.push_back(option.key);
    }
    throw Error(fmt::format("unknown option '{}'; the options are {}, and Ferrule's properties",
                            key, fmt::join(keys, ", ")));
  }
  if (!options.config.emplace(name, value).second) {
    throw Error(fmt::format("two options set {}", name));
  }
}

std::map<std::string, std::string> own_entries(Ort::ConstSessionOptions session) {
  OrtKeyValuePairs* all = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &all));
  std::map<std::string, std::string> entries;
  for (const auto& [key, value] : Ort::KeyValuePairs(all).GetKeyValuePairs()) {
    if (key.starts_with(kOptionPrefix)) entries[key.substr(kOptionPrefix.size())] = value;
  }
  return entries;
}

}  // namespace

Options read_options(Ort::ConstSessionOptions session) {
  const auto entry_of = [&](const char* key) { return session.GetConfigEntryOrDefault(key, ""); };
  Options options{.context = {entry_of(kOrtSessionOptionEpContextEnable) == "1",
                              entry_of(kOrtSessionOptionEpContextEmbedMode) == "1",
                              entry_of(kOrtSessionOptionEpContextFilePath),
                              entry_of(kOrtSessionOptionEpContextNodeNamePrefix)}};
  std::map<std::string, std::string> entries = own_entries(session);
  for (const Option& option : kOptions) {
    const auto entry = entries.extract(std::string(option.key));
    if (entry && !entry.mapped().empty()) apply_option(option, entry.mapped(), options);
  }
  for (const auto& [key, value] : entries) add_property(key, value, options);

  if (may_use_cpu(options.device)) {
    if (const auto count = chosen_thread_count(session)) {
      options.config.insert(inference_num_threads(*count));
    }
  }
  options.host_threads_spin =
      session.GetConfigEntryOrDefault(kOrtSessionOptionsConfigAllowIntraOpSpinning, "1") == "1";
  return options;
}

}  // namespace ferrule::ort
