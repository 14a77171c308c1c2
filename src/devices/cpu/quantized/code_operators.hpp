#pragma once

#include <bitset>

#include "devices/cpu/fusion.hpp"
#include "devices/cpu/kernels/codes.hpp"

// The CPU's own operators on 8-bit codes. All but a table take and give activations as u8.
namespace ferrule::cpu {

/// Any elementwise function from bytes to bytes.
struct CodeTable {
  static constexpr std::string_view name = Chain::name;
  ByteTable results;
  element::Type type;

  /// To the codes of this type, u8 or i8, from those of the other that are in the same order.
  static CodeTable resigning(element::Type type);

  ValueInfo infer(Inputs inputs) const { return {type, inputs[0].shape}; }
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const CodeTable&) const = default;
};

/// One input, or two and their operator. Each, like the result, is f32 or codes.
struct CodeMap {
  static constexpr std::string_view name = Chain::name;
  /// By input, for those that are codes.
  std::array<ops::Coding, 2> codings;
  std::optional<ops::Binary> op;
  std::optional<Rounding> rounding;

  ValueInfo infer(Inputs inputs) const;
  bool operator==(const CodeMap&) const = default;
};

struct CodeMaxPool {
  static constexpr std::string_view name = "Pool";
  ops::Window window;

  ValueInfo infer(Inputs inputs) const {
    return {element::u8, window.output_shape(inputs[0].shape, inputs[0].shape[1])};
  }
  bool operator==(const CodeMaxPool&) const = default;
};

/// Sums of codes or of their products, with all of a `SumEpilogue`.
struct IntegerLayer {
  static constexpr std::string_view name = "IntegerLayer";
  /// The inputs that it may have, in order. Those by column are a vector, perhaps of one element.
  enum Slot : uint8_t {
    input,
    weights,
    input_zero,
    input_scale,
    weight_zeros,
    offsets,
    scales,
    bias,
    late_bias,
    residual,
  };
  static constexpr size_t kSlots = residual + 1;
  static constexpr std::array kColumnSlots{weight_zeros, offsets, scales, bias, late_bias};
  template <class T>
  using Slots = std::array<T, kSlots>;

  /// What it would be on reals: a MatMul, a Conv, an averaging Pool, or the mean of an image.
  Op main;
  element::Type type;
  std::bitset<kSlots> has;
  /// The input is f32, which it quantises dynamically, and so finds its zero point and scale.
  bool quantizes_input = false;
  /// The weights are u8, and each channel has a filter to itself.
  bool is_depthwise = false;
  /// For a result in f32. Its bias is not used.
  Epilogue epilogue;
  /// For a result in codes.
  std::optional<Rounding> early_rounding;
  float late_scale = 1;
  float residual_scale = 1;
  Rounding rounding;
  std::optional<CodeTable> table;

  /// Spreads the inputs of a node over their slots.
  template <class T>
  Slots<T> slots(const auto& inputs) const {
    Slots<T> slots{};
    for (size_t slot = 0, next = 0; slot < kSlots; ++slot) {
      if (has[slot]) slots[slot] = inputs[next++];
    }
    return slots;
  }
  size_t column_axis(size_t rank) const { return main.is<ops::MatMul>() ? rank - 1 : 1; }
  /// Before a residual is broadcast with it.
  Dims own_shape(Inputs inputs) const;

  ValueInfo infer(Inputs inputs) const;
  int64_t flops(Inputs inputs, const Shape& output) const { return main.flops(inputs, output); }
  bool operator==(const IntegerLayer&) const = default;
};

}  // namespace ferrule::cpu
