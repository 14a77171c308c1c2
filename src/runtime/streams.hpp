#pragma once

#include <memory>

#include "base/system/threading.hpp"

namespace ferrule {

/// The inferences that a compiled model can run at once. A synchronous call borrows a stream and
/// runs on its caller's thread. An asynchronous one runs on the stream's own, which starts when
/// first needed.
class Streams {
 public:
  class Job {
   public:
    virtual void run(int stream) noexcept = 0;
    /// Next, on the same thread, with the stream free again. It may destroy the job and the
    /// streams.
    virtual void finish() noexcept = 0;

   protected:
    ~Job() = default;
  };

  /// Holds a stream for as long as it lives. It waits for one if none is free, until interrupted.
  class Lease {
   public:
    explicit Lease(const Streams& streams);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    int stream() const { return stream_; }

   private:
    const Streams& streams_;
    int stream_;
  };

  /// For each stream, where its thread may run.
  explicit Streams(std::vector<CpuList> cpus);
  ~Streams();

  /// Jobs start in this order. Each must live until it finishes.
  void submit(Job& job) const;

 private:
  class Scheduler;
  class Threads;
  PerProcess<Threads> threads_;
};

}  // namespace ferrule
