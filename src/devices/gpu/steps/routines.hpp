#pragma once

#include "devices/gpu/planners.hpp"
#include "ops/attention.hpp"
#include "ops/window.hpp"

// Steps that call the target's library. Each returns the task's result, or else nothing and adds no
// step, which leaves the task to our own kernels.
namespace ferrule::gpu {

/// `right` is the task's second input, as `as_weights` gives it.
std::optional<Operand> call_product(const Task& task, const Operand& right);
/// `filters` is too, channels-last.
std::optional<Operand> call_convolution(const Task& task, const Operand& filters,
                                        std::span<const ops::WindowAxis> axes);
/// `order` is that of the result's axes.
std::optional<Operand> call_attention(const Task& task, const ops::Attention& op,
                                      const Axes& order);

}  // namespace ferrule::gpu
