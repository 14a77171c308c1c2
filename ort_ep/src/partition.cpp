#include "partition.hpp"

#include <algorithm>

namespace ferrule::ort {
namespace {

// Each has its own packed copy of the weights.
constexpr size_t kMaxVariants = 4;

}  // namespace

Partition::Partition(const CompiledModel& compiled, Wiring wiring, const Target& target)
    : OrtNodeComputeInfo{.ort_version_supported = kOldestRelease},
      target_(target),
      wiring_(std::move(wiring)),
      general_(std::make_shared<RequestPool>(compiled, wiring_)),
      has_variants_(target.options.compiles_for_each_shape &&
                    compiled.get_runtime_model()->is_dynamic()) {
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
  std::vector<Shape> shapes(wiring_.inputs.size());
  for (size_t i = 0; i < shapes.size(); ++i)
    shapes[i] = shape_of(context.GetInput(wiring_.inputs[i]));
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
    const Port& input = general_->compiled().input(i);
    if (!input.get_partial_shape().accepts(shapes[i])) return general_;  // which says what is wrong
    by_name[input.get_any_name()] = shapes[i];
  }
  const CompiledModel fixed = target_.compile_reshaped(general_->compiled(), by_name);
  variants_.push_front({shapes, std::make_shared<RequestPool>(fixed, wiring_)});
  if (variants_.size() > kMaxVariants) variants_.pop_back();
  return variants_.front().pool;
}

}  // namespace ferrule::ort
