#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "ferrule/compiled_model.hpp"
#include "ort.hpp"

namespace ferrule::ort {

/// Runs a compiled model on ONNX Runtime's tensors, from any number of threads.
class RequestPool {
 public:
  /// ONNX Runtime allocates the outputs, with the `output_types` that it has inferred.
  RequestPool(CompiledModel compiled, std::vector<element::Type> output_types);

  const CompiledModel& compiled() const { return compiled_; }
  void run(Ort::KernelContext context);

 private:
  struct Caller {
    InferRequest request;
    Ort::KernelContext context{nullptr};
  };

  std::unique_ptr<Caller> take_caller();
  Tensor allocate_output(Ort::KernelContext context, size_t index, element::Type type,
                         const Shape& shape) const;

  const CompiledModel compiled_;
  const std::vector<element::Type> output_types_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Caller>> idle_;
};

}  // namespace ferrule::ort
