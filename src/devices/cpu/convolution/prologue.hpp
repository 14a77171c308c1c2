#pragma once

#include "base/strided_loop.hpp"
#include "devices/cpu/convolution/sliding.hpp"
#include "passes/rewrite.hpp"

// Elementwise operators before a convolution, such as a pre-activation or the gate of a squeeze and
// excite. Each task computes the pixels that it is about to read, which saves a trip through
// memory.
namespace ferrule::cpu {

/// Inputs: the chain's, and then those of the convolution but for its data.
struct PrefacedConv {
  static constexpr std::string_view name = ops::Conv::name;
  Chain chain;
  size_t chain_inputs;
  Fused<ops::Conv> conv;

  ValueInfo infer(Inputs inputs) const;
  bool operator==(const PrefacedConv&) const = default;
};

/// Takes convolutions that are pointwise or have one axis, whose tasks read a run of pixels.
Value preface_convolution(Value root, const Uses& uses);

class Prologue {
 public:
  /// `layer` is the convolution's. Its input has only a view, which is dense and channels-last.
  Prologue(const Planning& planning, const PrefacedConv& op, std::span<const Operand> inputs,
           const Layer& layer);

  /// They have to be the first of the step.
  const std::vector<Operand>& operands() const { return operands_; }
  int64_t scratch_bytes(int64_t output_pixels) const;
  /// Computes what these output pixels read. Returns where the input would start if it were whole.
  const float* run(const Frame& frame, Interval output_pixels, float* scratch) const;

 private:
  const Kernels* kernels_;
  Chain chain_;
  std::vector<Operand> operands_;
  int64_t channels_;
  StridedLoop pixels_;
  std::array<bool, StridedLoop::kMaxOperands> repeats_{};
  /// An image is one row, since a window with more axes is pointwise.
  Sliding::Axis row_;
};

}  // namespace ferrule::cpu
