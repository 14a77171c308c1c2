#include "bench/device_flags.hpp"

#include <fmt/core.h>

#include "config.hpp"
#include "ferrule/error.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

bool may_use(const std::string& device, const std::string& member) {
  if (!is_virtual(device)) return lower_case(member) == lower_case(device);
  // A list that is left open, or given in a config file, is known only once the model is compiled.
  const bool is_listed_here =
      device.find(':') != std::string::npos && device.find(":-") == std::string::npos;
  return !is_listed_here ||
         lower_case(device).find(lower_case(member.substr(0, member.find('.')))) !=
             std::string::npos;
}

/// By the device that they are for.
using Sections = std::map<std::string, AnyMap>;

/// `text` is a value, or a list such as `CPU:2,GPU:4`.
void set_by_device(Sections& sections, const std::string& device, const char* flag, const char* key,
                   const std::string& text) {
  if (text.find(':') == std::string::npos) {
    if (!text.empty()) sections[section_of(device)][key] = text;
    return;
  }
  for (const std::string& item : split(text, ',')) {
    const size_t colon = item.find(':');
    const std::string member = item.substr(0, colon);
    if (colon == std::string::npos || !may_use(device, member)) {
      throw Error(fmt::format("{} has '{}', but the device is {}", flag, item, device));
    }
    sections[is_virtual(device) ? upper_case(member) : device][key] = item.substr(colon + 1);
  }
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
    core.set_property(section_of(device.name),
                      hint_setting(is_async(options) ? "throughput" : "latency"));
  }

  Sections sections;
  AnyMap& settings = sections[section_of(device.name)] = hint_setting(device.hint);
  const auto set = [&](const auto& property, const std::string& value) {
    if (!value.empty()) settings[property.name()] = value;
  };
  set_by_device(sections, device.name, "-nstreams", num_streams.name(), device.streams);
  set_by_device(sections, device.name, "-infer_precision", hint::inference_precision.name(),
                device.precision);
  set(inference_num_threads, device.threads);
  set(hint::enable_cpu_pinning, device.pinning);
  set(cache_dir, device.cache_folder);
  if (options.requests > 0) settings.insert(hint::num_requests(options.requests));
  if (needs_profiling(options.report)) settings.insert(enable_profiling(true));
  AnyMap config = make_config(device.config_file, device.name);
  for (const auto& [name, entries] : sections) {
    if (!entries.empty()) config.insert(ferrule::device::properties(name, entries));
  }
  return config;
}

}  // namespace ferrule::cli
