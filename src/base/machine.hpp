#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ferrule {

/// The processors that this process may use.
struct Machine {
  struct Core {
    /// The operating system's numbers for the core's hardware threads.
    std::vector<int> cpus;

    auto operator<=>(const Core&) const = default;
  };

  std::string name;
  std::vector<Core> cores;
  int64_t level1_bytes = 0;
  int64_t level2_bytes = 0;

  static Machine detect();
};

}  // namespace ferrule
