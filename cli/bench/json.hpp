#pragma once

#include <map>
#include <string>
#include <vector>

#include "bench/report.hpp"

// The contents of every JSON file. Only json.cpp sees nlohmann/json, which is slow to compile.
namespace ferrule::cli {

/// What `load_config` reads.
std::string config_json(const std::map<std::string, Fields>& sections);
std::string report_json(const Report& report);
/// An average is one profile.
std::string counters_json(const std::vector<Profile>& profiles, bool is_average);
/// Chrome's trace format, which Perfetto opens: a track for each stream and a slice for each step.
std::string trace_json(const Profile& steps);

}  // namespace ferrule::cli
