#include "config.hpp"

#include "ferrule/properties.hpp"

namespace ferrule::cli {

AnyMap make_config(const std::string& file, const std::string& device, AnyMap settings) {
  AnyMap config = file.empty() ? AnyMap() : load_config(file);
  // A device's own properties outrank a loaded section.
  if (!settings.empty()) config.insert(device::properties(device, std::move(settings)));
  return config;
}

AnyMap hint_setting(const std::string& hint) {
  using enum hint::PerformanceMode;
  if (hint.empty() || hint == "none") return {};
  if (hint == "tput") return {hint::performance_mode(THROUGHPUT)};
  if (hint == "ctput") return {hint::performance_mode(CUMULATIVE_THROUGHPUT)};
  return {hint::performance_mode(Any(hint).as<hint::PerformanceMode>())};
}

}  // namespace ferrule::cli
