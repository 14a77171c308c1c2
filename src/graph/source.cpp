#include "graph/source.hpp"

#include <algorithm>

namespace ferrule {
namespace {

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::get_any_name);
  return names;
}

bool are_same_ports(const Port& a, const Port& b) {
  const PartialShape& shape = a.get_partial_shape();
  return a.get_names() == b.get_names() && a.get_layout() == b.get_layout() &&
         a.get_element_type() == b.get_element_type() && shape == b.get_partial_shape() &&
         std::ranges::equal(shape, b.get_partial_shape(), {}, &Dimension::get_name,
                            &Dimension::get_name) &&
         a.get_form().is_sequence == b.get_form().is_sequence &&
         a.get_form().is_optional == b.get_form().is_optional;
}

}  // namespace

std::vector<Port> ModelSource::infer_outputs(const std::vector<Port>& inputs,
                                             const std::vector<Port>& declared) const {
  std::unique_ptr<TracedScript> traced = trace(inputs, declared);
  std::vector<Port> outputs = traced->opening.outputs;
  const std::lock_guard lock(mutex_);
  kept_ = std::move(traced);
  return outputs;
}

std::unique_ptr<TracedScript> ModelSource::trace(const std::vector<Port>& inputs,
                                                 const std::vector<Port>& outputs) const {
  std::unique_lock lock(mutex_);
  std::unique_ptr<TracedScript> kept = std::move(kept_);
  lock.unlock();
  if (kept && std::ranges::equal(kept->inputs, inputs, are_same_ports) &&
      std::ranges::equal(kept->opening.outputs, outputs, are_same_ports)) {
    return kept;
  }
  kept.reset();  // it holds the constants that have folded
  auto traced = std::make_unique<TracedScript>(
      TracedScript{inputs, script(names_of(inputs), names_of(outputs))});
  traced->opening = Tracer::trace_opening(traced->script, inputs, outputs);
  return traced;
}

}  // namespace ferrule
