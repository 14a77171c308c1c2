#pragma once

#include "devices/gpu/driver.hpp"
#include "runtime/step_builder.hpp"
#include "runtime/workspace.hpp"

namespace ferrule::gpu {

/// A stream on the GPU: one queue, and the device memory of its inference. The host waits for the
/// device once for each segment, which is once unless a shape depends on data.
class DeviceWorkspace final : public Workspace {
 public:
  DeviceWorkspace(std::shared_ptr<Driver> driver, bool is_profiled);

  void run(const Segment& segment, size_t index, const Call& call, Team& team) override;
  Tensor probe(const Operand& operand) override;

  /// For a step, with the operands in its frame. A kernel that can fail also gets where to report
  /// that, and its step's number as its last word.
  void launch(const Launch& launch, const Frame& frame, bool can_fail);

 private:
  /// As the kernels' `report` writes it.
  struct Failure {
    int32_t has_happened = 0;
    int32_t step = 0;
    int64_t index = 0;
    int64_t length = 0;  // negative for a division by zero
  };

  void enqueue(const Segment& segment, size_t index, const Call& call, Team& team);
  DevicePointer place(const Buffer& buffer, const Call& call);
  void report_failure(const Segment& segment);

  std::shared_ptr<Driver> driver_;
  std::unique_ptr<Queue> queue_;
  std::vector<Block> inputs_;
  std::vector<Block> outputs_;
  std::shared_ptr<std::byte> failure_memory_;

  // Of the segment that is running.
  struct Download {
    DevicePointer source;
    Tensor destination;
  };
  std::vector<Tensor> results_;
  std::vector<Download> downloads_;
  std::vector<DevicePointer> pointers_;
  uint32_t step_ = 0;
  bool can_fail_ = false;
  Failure failure_;
};

/// Adds a step for `DeviceWorkspace::launch`.
void add_launch(StepBuilder& steps, std::string_view name, const std::vector<Operand>& operands,
                Launch launch, bool can_fail);

}  // namespace ferrule::gpu
