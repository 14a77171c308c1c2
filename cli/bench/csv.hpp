#pragma once

#include <string>
#include <vector>

#include "bench/report.hpp"

// The contents of benchmark_app's semicolon-separated files.
namespace ferrule::cli {

std::string report_csv(const Report& report);
std::string counters_csv(const std::vector<Profile>& profiles);

}  // namespace ferrule::cli
