#pragma once

#include <map>
#include <string>

#include "bench/options.hpp"
#include "ferrule/compiled_model.hpp"

// A compiled model's properties, with those of the devices under a virtual one.
namespace ferrule::cli {

AnyMap properties_of(const CompiledModel& compiled);
Fields as_fields(const AnyMap& properties);
/// Each device's are indented under its name.
void log_properties(const AnyMap& properties, size_t depth = 1);
/// Those that can be set, in a section for each device.
std::map<std::string, Fields> as_config(const std::string& device, const AnyMap& properties);
/// "2 streams for CPU, 4 streams for GPU".
std::string describe_streams(const CompiledModel& compiled);

}  // namespace ferrule::cli
