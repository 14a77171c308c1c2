#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "request_pool.hpp"
#include "target.hpp"

namespace ferrule::ort {

/// The nodes that ONNX Runtime has fused into one, compiled.
class Partition : public OrtNodeComputeInfo {
 public:
  Partition(const CompiledModel& compiled, Wiring wiring, const Target& target);

  /// Under disable_dynamic_shapes, that for the latest run's shapes.
  CompiledModel compiled() const;

 private:
  struct Variant {
    std::vector<Shape> shapes;
    std::shared_ptr<RequestPool> pool;
  };

  void run(Ort::KernelContext context);
  std::shared_ptr<RequestPool> pool_for(const std::vector<Shape>& shapes);

  const Target& target_;
  Wiring wiring_;
  std::shared_ptr<RequestPool> general_;
  bool has_variants_;
  mutable std::mutex mutex_;
  std::deque<Variant> variants_;  // the latest first
};

}  // namespace ferrule::ort
