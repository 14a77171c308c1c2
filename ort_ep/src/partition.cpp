#include "partition.hpp"

#include <algorithm>

namespace ferrule::ort {
namespace {

// Each has its own packed copy of the weights.
constexpr size_t kMaxVariants = 4;

}  // namespace

Partition::Partition(Ort::ConstGraph graph, Ort::ConstNode fused_node, const Target& target)
    : OrtNodeComputeInfo{.ort_version_supported = kOldestRelease}, target_(target) {
  // The fused node gives the order in which a run has them.
  const Piece piece{graph, graph.GetNodes(), fused_node.GetInputs(), fused_node.GetOutputs()};
  // ONNX Runtime frees its weights once they are all compiled.
  model_ = import_model(piece, target.options, Ownership::copied);
  for (const Ort::ConstValueInfo& output : piece.outputs) {
    output_types_.push_back(to_port(output).get_element_type());
  }
  general_ = std::make_shared<RequestPool>(target.compile(model_), output_types_);
  has_variants_ = target.options.compiles_for_each_shape && model_->is_dynamic();

  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) noexcept {
    *state = nullptr;
    return OrtStatusPtr();
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) noexcept {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) noexcept {
    return guarded([&] { static_cast<Partition*>(self)->run(Ort::KernelContext(context)); });
  };
}

CompiledModel Partition::compiled() const {
  const std::lock_guard lock(mutex_);
  return (variants_.empty() ? general_ : variants_.front().pool)->compiled();
}

void Partition::run(Ort::KernelContext context) {
  if (!has_variants_) return general_->run(context);
  std::vector<Shape> shapes(model_->inputs().size());
  for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = shape_of(context.GetInput(i));
  pool_for(shapes)->run(context);
}

std::shared_ptr<RequestPool> Partition::pool_for(const std::vector<Shape>& shapes) {
  const std::lock_guard lock(mutex_);
  if (const auto found = std::ranges::find(variants_, shapes, &Variant::shapes);
      found != variants_.end()) {
    std::rotate(variants_.begin(), found, found + 1);
    return variants_.front().pool;
  }
  std::map<std::string, PartialShape> by_name;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Port& input = model_->input(i);
    if (!input.get_partial_shape().accepts(shapes[i])) return general_;  // which says what is wrong
    by_name[input.get_any_name()] = shapes[i];
  }
  const auto fixed = std::make_shared<Model>(*model_);
  fixed->reshape(by_name);
  variants_.push_front(
      {shapes, std::make_shared<RequestPool>(target_.compile(fixed), output_types_)});
  if (variants_.size() > kMaxVariants) variants_.pop_back();
  return variants_.front().pool;
}

}  // namespace ferrule::ort
