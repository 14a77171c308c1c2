#pragma once

#include <optional>
#include <variant>

#include "base/view.hpp"
#include "devices/gpu/driver.hpp"
#include "ferrule/element_type.hpp"

// What the GPU layer asks of a maker's own kernels, which reach its matrix units.
namespace ferrule::gpu {

/// The first element of each array that a routine gets is aligned to this many bytes.
inline constexpr int64_t kRoutineAlignment = 16;

/// Its sums are in f32, and f32 elements are multiplied in full.
struct Problem {
  /// Of f32 or f16. No stride is negative.
  struct Array {
    element::Type type{};
    View view;
    auto operator<=>(const Array&) const = default;
  };

  /// [batches, rows, depth] by [batches, depth, columns], to a dense result. Each matrix has a
  /// stride of 1, and another that is at least the length along that one.
  struct Product {
    auto operator<=>(const Product&) const = default;
  };
  /// The image and the filters of `ops::Conv`, with two or three spatial axes. They and the result
  /// are dense and channels-last.
  struct Convolution {
    Shape strides, dilations, pads_before, pads_after;
    auto operator<=>(const Convolution&) const = default;
  };
  /// Q, K, V and perhaps the mask of `ops::Attention`, all in f16, after [batches, heads]. Runs of
  /// heads may share their keys and values, and the mask may have one batch or head for all.
  struct Attention {
    float scale;
    auto operator<=>(const Attention&) const = default;
  };

  /// What follows the sums: activation(sums + bias + residual). The bias is a dense vector along
  /// the columns or the filters, and the residual lies as the result does. Both have its type.
  struct Ending {
    enum class Activation : uint8_t { none, relu, gelu_tanh };
    bool has_bias = false;
    bool has_residual = false;
    Activation activation = Activation::none;
    auto operator<=>(const Ending&) const = default;
  };

  std::variant<Product, Convolution, Attention> operation;
  std::vector<Array> inputs;
  Array result;
  Ending ending;

  template <class Operation>
  bool is() const {
    return std::holds_alternative<Operation>(operation);
  }
  auto operator<=>(const Problem&) const = default;
};

/// Solves one problem. It is launched with no words, and with these pointers: the inputs, the bias
/// and the residual if there are any, the result, and scratch memory.
struct Routine {
  /// For profiles; a literal.
  std::string_view name;
  std::shared_ptr<const Kernel> kernel;
  int64_t scratch_bytes = 0;
};

/// For one compiled model. It is used under the planning lock.
class Library {
 public:
  virtual ~Library() = default;
  /// A sentence on what has been found, and what is missing.
  virtual std::string describe() const = 0;
  /// Nothing, if it declines.
  virtual std::optional<Routine> solve(const Problem& problem) = 0;
};

}  // namespace ferrule::gpu
