#pragma once

#include <string>
#include <vector>

#include "bench/benchmark.hpp"

// The time of each step of an inference, which benchmark_app calls performance counters.
namespace ferrule::cli {

/// Only steps that ran are listed.
inline constexpr const char* kStepStatus = "Status.EXECUTED";

/// In milliseconds. A step's real time also stands for its CPU time.
std::string format_step_time(Milliseconds time);
Milliseconds total_time(const Profile& profile);
/// Each step's mean time over the profiles that have it.
Profile average(const std::vector<Profile>& profiles);

/// `order` is the value of -pcsort, if any.
void print_counters(const std::vector<Profile>& profiles, const std::string& order);

}  // namespace ferrule::cli
