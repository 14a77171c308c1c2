#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "ferrule/compiled_model.hpp"
#include "wiring.hpp"

namespace ferrule::ort {

/// Runs a compiled model on ONNX Runtime's tensors, from any number of threads.
class RequestPool {
 public:
  RequestPool(CompiledModel compiled, Wiring wiring);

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
  const Wiring wiring_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Caller>> idle_;
};

}  // namespace ferrule::ort
