#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "import.hpp"
#include "request_pool.hpp"
#include "target.hpp"

namespace ferrule::ort {

/// The nodes that ONNX Runtime has fused into one, compiled.
class Partition : public OrtNodeComputeInfo {
 public:
  Partition(Ort::ConstGraph graph, Ort::ConstNode fused_node, const Target& target);

  const Model& model() const { return *model_; }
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
  std::shared_ptr<const Model> model_;
  std::vector<element::Type> output_types_;
  std::shared_ptr<RequestPool> general_;
  bool has_variants_;
  mutable std::mutex mutex_;
  std::deque<Variant> variants_;  // the latest first
};

}  // namespace ferrule::ort
