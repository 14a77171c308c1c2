#include "devices/auto/rehearsal.hpp"

#include <algorithm>

namespace ferrule {

void rehearse(Executable& executable, const TracedModel& model,
              const std::atomic<bool>& is_cancelled) {
  const auto is_fixed = [](const Port& port) { return port.get_partial_shape().is_static(); };
  if (model.is_staged() || std::ranges::all_of(model.inputs(), is_fixed)) return;
  std::vector<Tensor> inputs, outputs;
  for (const Port& port : model.inputs()) {
    if (port.get_element_type() == element::string) return;
    inputs.push_back(make_zeros(port.get_element_type(), usual_shape(port.get_partial_shape())));
  }
  const OutputAllocator allocate = [&](size_t /*index*/, element::Type type, const Shape& shape) {
    return outputs.emplace_back(type, shape);
  };
  std::vector<ProfilingInfo> profile;
  try {
    executable.create_runner()->run(
        {0, inputs, allocate, is_cancelled, profile, [](size_t, const Tensor&) {}});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): made-up inputs need not suit the model
  }
}

}  // namespace ferrule
