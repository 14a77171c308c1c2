#pragma once

#include <exception>
#include <span>
#include <vector>

#include "api/ports.hpp"
#include "base/recycler.hpp"
#include "ferrule/infer_request.hpp"
#include "runtime/device_memory.hpp"
#include "runtime/kv_cache.hpp"

namespace ferrule {

/// A request's inputs and outputs. It checks them, and stands in for those that a device cannot use
/// as they are.
class RequestTensors {
 public:
  /// `caches` are those that the device can grow in place, and `memory` is null or its own. They
  /// outlive this.
  RequestTensors(Ports inputs, Ports outputs, std::span<const KvCache> caches,
                 const DeviceMemory* memory);

  const Ports inputs;
  const Ports outputs;

  /// An empty handle unsets it.
  void set_input(size_t index, const Tensor& tensor);
  void set_output(size_t index, const Tensor& tensor);
  void set_allocator(OutputAllocator allocator) { allocator_ = std::move(allocator); }
  Tensor input(size_t index);
  Tensor output(size_t index);

  void check_inputs() const;

  // What a device's `Call` needs.
  std::span<const Tensor> lend_inputs();
  /// The caches of this loan that have been fed back.
  std::span<const KvCache> growing() const { return growing_; }
  Tensor grow_output(const KvCache& cache, int64_t length, bool keeps_past);
  Tensor place_output(size_t index, element::Type type, const Shape& shape);
  void take_output(size_t index, const Tensor& result);
  /// Ends the loan. It completes the outputs, or throws the call's error with the inputs' shapes.
  void take_back(const std::exception_ptr& error);

 private:
  struct Output {
    Tensor tensor;
    bool is_callers = false;
    /// Where the result is computed when `tensor` will not do.
    Tensor stand_in;
    /// It has been fed back and has changed its shape, so every result is a new tensor.
    bool is_cache = false;
  };

  void check_location(const Port& port, std::string_view kind, const Tensor& tensor) const;
  Tensor new_output(size_t index, element::Type type, const Shape& shape);
  Tensor place_on_device(size_t index, element::Type type, const Shape& shape);
  bool is_fed_back(const KvCache& cache) const;
  bool is_read(const Tensor& output) const;
  std::string describe_dynamic_inputs() const;

  std::vector<Tensor> inputs_;
  std::vector<Output> outputs_;
  OutputAllocator allocator_;
  Recycler recycler_;
  std::vector<Tensor> arguments_;  // the running inference's inputs, as a `Call` has them
  std::span<const KvCache> caches_;
  std::vector<KvCache> growing_;
  const DeviceMemory* memory_;
};

}  // namespace ferrule
