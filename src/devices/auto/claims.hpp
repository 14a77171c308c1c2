#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "ferrule/properties.hpp"

namespace ferrule {

/// Which devices the models of one Core's AUTO and MULTI are on, and with what MODEL_PRIORITY.
class Claims {
 public:
  struct Claim {
    std::string device;
    hint::Priority priority;
  };

  /// It stands for as long as the result lives.
  std::shared_ptr<const Claim> make(const std::string& device, hint::Priority priority) {
    auto claim = std::make_shared<const Claim>(Claim{device, priority});
    const std::lock_guard lock(mutex_);
    erase_if(claims_, [](const auto& earlier) { return earlier.expired(); });
    claims_.emplace_back(claim);
    return claim;
  }

  bool is_outranked(const std::string& device, hint::Priority priority) {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(claims_, [&](const std::weak_ptr<const Claim>& weak) {
      const auto claim = weak.lock();
      return claim && claim->device == device && claim->priority > priority;
    });
  }

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<const Claim>> claims_;
};

}  // namespace ferrule
