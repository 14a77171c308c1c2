#pragma once

#include <cuda.h>

#include <functional>
#include <mutex>
#include <string>

#include "base/view.hpp"
#include "ferrule/tensor.hpp"

// Stands in for NVIDIA's driver and libraries, as their documentation describes them. A call that
// breaks one of their rules ends the process. Work is put off until something waits for it, so what
// forgets to wait reads NaNs.
namespace ferrule::stand_in {

void insist(bool condition, std::string_view rule);

/// Each function starts with one, which counts the call and keeps other threads out.
class Call {
 public:
  explicit Call(const char* function, bool needs_context = true);
  /// A test has asked for this function to fail.
  bool is_refused() const { return is_refused_; }

 private:
  std::unique_lock<std::recursive_mutex> lock_;
  bool is_refused_;
};

/// To the stream, or to the graph that it is capturing.
void enqueue(CUstream stream, std::function<void()> work);

/// The elements at a device's address, all of which have to be in one living allocation.
Tensor tensor_at(const void* address, element::Type type, const View& view);
void check_scratch(const void* address, size_t bytes);

/// What a "cubin" starts with: this line, its architecture's, its source and a zero.
inline constexpr std::string_view kCubinHeading = "stand-in\n";

}  // namespace ferrule::stand_in
