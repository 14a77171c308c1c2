#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/system/threading.hpp"

struct hwloc_topology;

namespace ferrule {

/// The processors that a process may use.
struct Machine {
  struct Core {
    CpuList cpus;  // its hardware threads
    int package = 0;
    int numa_node = 0;
    /// One of the slower cores of a hybrid CPU.
    bool is_efficient = false;
    /// Which of the last-level caches it has.
    int level3 = 0;
  };

  std::string name;
  std::vector<Core> cores;
  /// For each core of the fastest kind. Virtual machines do not always tell, and no CPU of the last
  /// decade has less than this.
  int64_t level2_bytes = 256 << 10;
  /// In all the last-level caches together.
  int64_t level3_bytes = 0;
  /// How many CPUs' worth of time a container grants.
  std::optional<double> quota;
  /// False for a machine that is only described, as through HWLOC_SYNTHETIC.
  bool is_real = false;

  /// This one, unless the environment describes another to hwloc.
  static Machine detect();
  /// As the files under `root` give it.
  static Machine read(const std::string& root = "");
  static Machine of(hwloc_topology* loaded);
  /// What the calling thread may use of it now.
  Machine within_limits() const;
  int64_t cpu_count() const;
};

/// The tightest quota of a process's control groups, v1 or v2, as the files under `root` give it.
std::optional<double> read_cpu_quota(const std::string& root = "");
/// The same for the bytes of memory that they allow.
std::optional<int64_t> read_memory_limit(const std::string& root = "");

}  // namespace ferrule
