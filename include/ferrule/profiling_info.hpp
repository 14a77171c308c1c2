#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace ferrule {

/// One step of an inference that ran under PERF_COUNT.
struct ProfilingInfo {
  /// The model's node that the step computes; of fused nodes, the main one.
  std::string node_name;
  /// The core operator, such as "Conv".
  std::string node_type;
  /// The kernel that ran, such as "depthwise".
  std::string exec_type;
  std::chrono::nanoseconds real_time{};
  /// Twice the multiply-adds that the operator defines, however many the kernel needed.
  int64_t flops = 0;
  /// The size of the step's inputs, weights and outputs.
  int64_t bytes = 0;
  std::chrono::steady_clock::time_point start;
  /// The stream that ran the inference, from 0.
  int64_t stream = 0;
};

}  // namespace ferrule
