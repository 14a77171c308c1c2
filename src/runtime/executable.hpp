#pragma once

#include <exception>
#include <memory>

#include "config/settings.hpp"
#include "runtime/program.hpp"

namespace ferrule {

/// A device's side of one request, for one call at a time. A virtual device's runner passes the
/// call to runners of the devices under it, and so needs no threads of its own.
class Runner {
 public:
  class Listener {
   public:
    /// With null for success. It may start the runner again, or destroy it and its executable, so
    /// whoever calls this does so last, and holds no lock.
    virtual void on_finished(std::exception_ptr error) noexcept = 0;

   protected:
    ~Listener() = default;
  };

  virtual ~Runner() = default;
  /// On the calling thread, as soon as a stream is free.
  virtual void run(const Call& call) = 0;
  /// Returns at once. Unless it throws, the listener is told later, on the thread that ended the
  /// call, with the stream free again. `call` must live until then.
  virtual void start(const Call& call, Listener& listener) = 0;
  /// Those that it can grow in place.
  virtual std::span<const KvCache> caches() const { return {}; }
  /// Null if a call's tensors all have to be on the host.
  virtual const DeviceMemory* device_memory() const { return nullptr; }
};

/// A model compiled for any device. It is used from many threads, and outlives its runners.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual std::unique_ptr<Runner> create_runner() = 0;
  /// The values in force now, with those of the devices under it.
  virtual Settings settings() const = 0;
  /// For a key that stays writable, here or in a device under it. Others are ignored.
  virtual void set_property(const PropertyEntry& /*entry*/) {}
};

/// Runs a program on its own streams.
std::unique_ptr<Executable> make_executable(std::unique_ptr<Program> program);

}  // namespace ferrule
