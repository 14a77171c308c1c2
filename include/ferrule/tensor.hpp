#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "ferrule/element_type.hpp"
#include "ferrule/export.hpp"
#include "ferrule/shape.hpp"

namespace ferrule {

/// Where a tensor's bytes are. Only host memory can be read through `Tensor::data`.
struct MemoryLocation {
  enum class Kind : uint8_t { host, device };
  Kind kind = Kind::host;
  int device_index = 0;

  bool operator==(const MemoryLocation&) const = default;
};

/// A handle to an array. Copies of the handle share the elements and the shape.
class FERRULE_API Tensor {
 public:
  /// An empty handle, which converts to false.
  Tensor() = default;
  /// Allocates host memory, aligned to a cache line and not initialised.
  Tensor(element::Type type, Shape shape);
  /// Borrows `data`, which must be aligned to its element size and outlive the tensor, unless
  /// `owner` keeps it alive. `strides` are in bytes; none means dense, in row-major order.
  Tensor(element::Type type, Shape shape, void* data, Strides strides = {},
         std::shared_ptr<const void> owner = {}, MemoryLocation location = {});
  /// A region of `whole`, from `begin` up to `end` on each axis. It shares the elements.
  Tensor(const Tensor& whole, const Shape& begin, const Shape& end);

  /// An array of `element::string`, in row-major order.
  static Tensor of_strings(Shape shape, std::vector<std::string> strings);
  /// What ONNX calls a sequence: arrays of one element type, and of any shapes. It shares them.
  static Tensor of_items(element::Type type, std::vector<Tensor> items);

  explicit operator bool() const { return state_ != nullptr; }

  element::Type get_element_type() const;
  const Shape& get_shape() const;
  /// In bytes.
  Strides get_strides() const;
  MemoryLocation get_location() const;
  size_t get_size() const;
  size_t get_byte_size() const;
  /// True if the elements are dense, in row-major order.
  bool is_continuous() const;

  /// The bytes stay in place while they fit the largest size that it has had. Past that a tensor
  /// that allocated its own memory allocates anew and loses its elements, and one that borrows
  /// throws.
  void set_shape(const Shape& shape);

  void* data() const;
  /// Throws unless `T` is the element type.
  template <class T>
  T* data() const {
    return static_cast<T*>(checked_data(element::from<std::remove_const_t<T>>()));
  }
  /// Keeps the bytes that `data` now points to alive, even if the tensor later moves.
  std::shared_ptr<const void> get_owner() const;

  /// Throws unless the elements are strings.
  std::vector<std::string> get_strings() const;
  /// A sequence has items in place of elements. Its own shape is [0].
  bool is_sequence() const;
  /// Throws unless it is a sequence.
  const std::vector<Tensor>& get_items() const;

  /// `destination` has the same element type, and takes this shape if it has another.
  void copy_to(Tensor destination) const;

 private:
  friend struct TensorInternals;
  struct State;
  State& state() const;
  void* checked_data(element::Type expected) const;

  std::shared_ptr<State> state_;
};

}  // namespace ferrule
