#pragma once

#include <mutex>

#include "devices/gpu/cuda/stream.hpp"

namespace ferrule::gpu::cuda {

/// A card in use, and its memory. It is the card's primary context, which CUDA's runtime and so
/// PyTorch use too: their addresses are ours. It lasts as long as the process.
class Context {
 public:
  /// `number` is the card's place in CUDA's order.
  Context(CUdevice device, int number);

  CUcontext handle() const { return handle_; }

  std::shared_ptr<std::byte> allocate(size_t bytes) const;
  std::shared_ptr<std::byte> upload(std::span<const std::byte> bytes) const;
  /// From a pool, without waiting. It is taken and given back in the order of the default stream,
  /// so work that its owner has started there may outlast it.
  std::shared_ptr<std::byte> allocate_for_caller(size_t bytes);

  /// Held while commands are issued one by one. The libraries' handles and plans are not for two
  /// threads at once, and streams of their own may take part in a capture until it ends.
  std::mutex& issuing() { return issuing_; }

 private:
  int number_;
  CUcontext handle_;
  Stream uploads_;
  std::mutex pool_mutex_;
  CUmemoryPool pool_ = nullptr;  // made on demand, since not every card has pools
  std::mutex issuing_;
};

}  // namespace ferrule::gpu::cuda
