#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace ferrule {

/// One step of an inference that ran under PERF_COUNT.
struct ProfilingInfo {
  enum class Status : uint8_t { NOT_RUN, OPTIMIZED_OUT, EXECUTED };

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
  /// As on OpenVINO's CPU, the same as `real_time`.
  std::chrono::nanoseconds cpu_time{};
  /// Nodes that were fused or folded away have no entry.
  Status status = Status::EXECUTED;
};

}  // namespace ferrule
