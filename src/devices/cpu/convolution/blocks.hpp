#pragma once

#include "devices/cpu/fusion.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::cpu {

/// A depthwise convolution or a pool, with the dense convolution before it and the pointwise one
/// after it, if there are such. Each is read only by the next.
/// Inputs: the first's data, and then the other inputs of each in turn.
struct WindowBlock {
  static constexpr std::string_view name = ops::Conv::name;
  struct Member {
    Op op;  // a `Fused<ops::Conv>` or a pool
    std::shared_ptr<const Origin> origin;

    size_t other_input_count() const;
    bool operator==(const Member&) const = default;
  };
  std::vector<Member> members;
  bool starts_dense = false;
  /// It ends with a depthwise convolution, and a second output is the mean of each channel.
  bool gives_means = false;

  std::vector<ValueInfo> infer(Inputs inputs) const;
  bool operator==(const WindowBlock&) const = default;
};

Value extend_block(Value root, const Uses& uses);
/// Squeeze and excite: a block's result, times a function of its means.
Value take_means_from_block(Value root, const Uses& uses);

}  // namespace ferrule::cpu
