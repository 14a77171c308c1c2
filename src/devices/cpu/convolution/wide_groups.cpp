#include "devices/cpu/convolution/wide_groups.hpp"

#include "devices/cpu/convolution/winograd_choice.hpp"
#include "ops/formula.hpp"

namespace ferrule::cpu {

Value split_wide_groups(Value root, const Uses& /*uses*/) {
  constexpr int64_t most_groups = 4, least_channels = 32;  // as in ResNeSt and RepVGG
  const auto* conv = root.op<Fused<ops::Conv>>();
  if (conv == nullptr || !conv->has_dense_weights || !suits_square_winograd(conv->main.window.axes))
    return {};
  const int64_t groups = conv->main.groups, channels = root.input(1).shape()[1].value();
  if (groups == 1 || groups > most_groups || channels < least_channels ||
      conv->epilogue.residual != Epilogue::Residual::none || conv->affine) {
    return {};
  }
  Fused<ops::Conv> single = *conv;
  single.main.groups = 1;
  const int64_t filters = root.input(1).shape()[0].value() / groups;
  Values parts;
  for (int64_t group = 0; group < groups; ++group) {
    Values inputs = root.node().inputs;
    inputs[0] = slice(inputs[0], 1, group * channels, (group + 1) * channels);
    for (Value& weights : std::span(inputs).subspan(1))
      weights = slice(weights, 0, group * filters, (group + 1) * filters);
    parts.push_back(root.graph().add(single, inputs));
  }
  return concat(parts, 1);
}

}  // namespace ferrule::cpu
