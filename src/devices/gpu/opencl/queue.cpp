#include "devices/gpu/opencl/queue.hpp"
#include "base/error.hpp"

#include <bit>
#include <unordered_map>
#include <utility>

#include "devices/gpu/opencl/program.hpp"

namespace ferrule::gpu::opencl {
namespace {

class CommandQueue final : public Queue {
 public:
  CommandQueue(std::shared_ptr<const Context> context, bool is_profiled)
      : context_(std::move(context)),
        queue_(context_->create_queue(is_profiled)),
        is_profiled_(is_profiled) {}

  void upload(DevicePointer destination, std::span<const std::byte> source) override {
    transfer(api().clEnqueueWriteBuffer, destination, source, "take an input");
  }

  void download(std::span<std::byte> destination, DevicePointer source) override {
    transfer(api().clEnqueueReadBuffer, source, destination, "give a result");
  }

  void copy(DevicePointer /*destination*/, DevicePointer /*source*/, size_t /*bytes*/) override {
    fail("OpenCL's buffers have no addresses that a caller's tensor could hold");
  }

  void launch(const Launch& launch, std::span<const DevicePointer> pointers) override {
    const Api& cl = api();
    cl_kernel kernel = instance_of(launch.kernel);
    cl_uint parameter = 0;
    const auto pass = [&]<class T>(const T& argument) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a handle
      check(cl.clSetKernelArg(kernel, parameter++, sizeof(T), static_cast<const void*>(&argument)),
            "take an argument");
    };
    for (DevicePointer pointer : pointers) {
      const Context::Place place = context_->locate(pointer);
      pass(place.buffer);
      pass(place.offset);
    }
    for (const uint32_t word : launch.words) pass(word);

    std::array<size_t, 3> in_group{}, in_all{};
    for (size_t axis = 0; axis < in_all.size(); ++axis) {
      in_group[axis] = launch.threads[axis];
      in_all[axis] = launch.threads[axis] * launch.groups[axis];
    }
    if (is_profiled_ && events_.empty()) first_launch_ = std::chrono::steady_clock::now();
    cl_event event = nullptr;
    check(cl.clEnqueueNDRangeKernel(queue_.get(), kernel, in_all.size(), nullptr, in_all.data(),
                                    in_group.data(), 0, nullptr, is_profiled_ ? &event : nullptr),
          "launch a kernel");
    if (is_profiled_) events_.emplace_back(event);
    // A driver may hold commands back until it is flushed. At doubling intervals, the device starts
    // at once and the host pays for few flushes.
    if (std::has_single_bit(++launches_)) check(cl.clFlush(queue_.get()), "launch a kernel");
  }

  std::vector<Timing> finish() override {
    const std::vector<OwnedEvent> events = std::exchange(events_, {});
    launches_ = 0;
    check(api().clFinish(queue_.get()), "finish its work");
    if (events.empty()) return {};

    const auto time = [](const OwnedEvent& event, cl_profiling_info moment) {
      return std::chrono::nanoseconds(
          ask<cl_ulong>(api().clGetEventProfilingInfo, event.get(), moment));
    };
    // The device has a clock of its own; the first launch is a moment that both have read.
    const auto origin = first_launch_ - time(events.front(), CL_PROFILING_COMMAND_QUEUED);
    std::vector<Timing> timings;
    for (const OwnedEvent& event : events) {
      const auto start = time(event, CL_PROFILING_COMMAND_START);
      timings.push_back({origin + start, time(event, CL_PROFILING_COMMAND_END) - start});
    }
    return timings;
  }

 private:
  void transfer(auto enqueue, DevicePointer device, auto host, std::string_view action) {
    if (host.empty()) return;
    const Context::Place place = context_->locate(device);
    check(enqueue(queue_.get(), place.buffer, CL_FALSE, place.offset, host.size(), host.data(), 0,
                  nullptr, nullptr),
          action);
  }

  cl_kernel instance_of(const std::shared_ptr<const Kernel>& kernel) {
    OwnedKernel& instance = instances_[kernel];
    if (!instance) instance = static_cast<const BuiltProgram&>(*kernel).instantiate();
    return instance.get();
  }

  std::shared_ptr<const Context> context_;
  OwnedQueue queue_;
  bool is_profiled_;
  std::unordered_map<std::shared_ptr<const Kernel>, OwnedKernel> instances_;

  // Since the last `finish`.
  size_t launches_ = 0;
  std::vector<OwnedEvent> events_;
  std::chrono::steady_clock::time_point first_launch_;
};

}  // namespace

std::unique_ptr<Queue> make_queue(std::shared_ptr<const Context> context, bool is_profiled) {
  return std::make_unique<CommandQueue>(std::move(context), is_profiled);
}

}  // namespace ferrule::gpu::opencl
