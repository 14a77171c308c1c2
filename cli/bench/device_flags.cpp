#include "bench/device_flags.hpp"

#include <fmt/core.h>

#include "config.hpp"
#include "ferrule/error.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

/// `text` is a value, or a list such as `CPU:2`.
std::string value_for(const std::string& device, const char* flag, const std::string& text) {
  if (text.find(':') == std::string::npos) return text;
  std::string value;
  for (const std::string& item : split(text, ',')) {
    if (!lower_case(item).starts_with(lower_case(device) + ":")) {
      throw Error(fmt::format("{} has '{}', but the device is {}", flag, item, device));
    }
    value = item.substr(device.size() + 1);
  }
  return value;
}

bool needs_profiling(const ReportOptions& report) {
  return report.counters || !report.counter_order.empty() || !report.trace_file.empty() ||
         (!report.type.empty() && report.type != "no_counters");
}

}  // namespace

bool is_async(const BenchOptions& options) {
  return options.api.empty() ? options.device.hint != "latency" : options.api == "async";
}

AnyMap configure_device(Core& core, const BenchOptions& options) {
  const DeviceOptions& device = options.device;
  if (device.hint.empty()) {
    core.set_property(device.name, hint_setting(is_async(options) ? "throughput" : "latency"));
  }

  AnyMap settings = hint_setting(device.hint);
  const auto set = [&](const auto& property, const std::string& value) {
    if (!value.empty()) settings[property.name()] = value;
  };
  set(num_streams, value_for(device.name, "-nstreams", device.streams));
  set(hint::inference_precision, value_for(device.name, "-infer_precision", device.precision));
  set(inference_num_threads, device.threads);
  set(hint::enable_cpu_pinning, device.pinning);
  set(cache_dir, device.cache_folder);
  if (options.requests > 0) settings.insert(hint::num_requests(options.requests));
  if (needs_profiling(options.report)) settings.insert(enable_profiling(true));
  return make_config(device.config_file, device.name, settings);
}

}  // namespace ferrule::cli
