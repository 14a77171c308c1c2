#pragma once

#include "devices/batch/gatherer.hpp"
#include "runtime/device.hpp"

namespace ferrule::batch {

/// A model compiled to run requests in batches or, if it cannot be, one at a time.
class Batching : public Executable {
 public:
  /// `own` are the settings of the device that batches. A `size` of 0 leaves it to the target.
  Batching(const SharedModel& model, const Target& target, int64_t size, const Settings& own);

  std::unique_ptr<Runner> create_runner() final;
  void set_property(const PropertyEntry& entry) final;

 protected:
  Settings targets_settings() const { return target_->settings(); }
  /// Adds how it batches, or why it does not.
  void describe(Settings& settings) const;

 private:
  void compile_batched(const TracedModel& model, const Target& target, const Settings& own);
  int64_t lanes() const { return targets_settings().get(optimal_number_of_infer_requests); }

  int64_t size_;
  std::string obstacle_;
  std::unique_ptr<Executable> target_;
  std::unique_ptr<Gatherer> gatherer_;
  /// In milliseconds, or negative until it is set after compiling.
  std::atomic<int64_t> new_timeout_ = -1;
};

}  // namespace ferrule::batch
