#pragma once

#include <functional>

#include "devices/gpu/cuda/api.hpp"

namespace ferrule::gpu::cuda {

using Event = Owned<CUevent, &Api::cuEventDestroy>;
using Replay = Owned<CUgraphExec, &Api::cuGraphExecDestroy>;

/// Every `Kernel` of this driver: a compiled source, or a library's routine.
class Command : public Kernel {
 public:
  /// With the context current, and its `issuing` lock held. The stream may be capturing.
  virtual void issue(CUstream stream, const Launch& launch,
                     std::span<const DevicePointer> pointers) const = 0;
};

/// It never waits for the default stream by itself, nor holds that up. The methods need the context
/// to be current.
class Stream {
 public:
  explicit Stream(CUcontext context);

  CUstream handle() const { return stream_.get(); }
  void wait() const;
  /// What comes next waits for all that is in the default stream now.
  void follow_default_stream() const;
  /// An event after all that is in the stream, for `time_between`.
  Event mark() const;

  /// Records what `issue` puts into the stream, and runs none of it. Null if that cannot be done.
  Replay capture(const std::function<void()>& issue) const;
  void replay(const Replay& replay) const;

 private:
  Event record(CUstream stream, CUevent_flags flags) const;

  CUcontext context_;
  Owned<CUstream, &Api::cuStreamDestroy> stream_;
};

/// Both have happened.
std::chrono::nanoseconds time_between(const Event& start, const Event& end);

}  // namespace ferrule::gpu::cuda
