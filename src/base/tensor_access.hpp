#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/view.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule {

/// An element of `element::string`. Kernels move it like a number, and so share the string, which
/// belongs to an input or a constant. A tensor that outlives those has to be a `deep_copy`.
struct Text {
  const std::string* string = nullptr;

  std::string_view view() const { return string == nullptr ? std::string_view() : *string; }
};

/// Dense, row-major elements that belong to someone else: what a reference kernel reads and writes.
struct Array {
  element::Type type{};
  std::span<const int64_t> shape;
  void* address = nullptr;

  template <class T>
  T* data() const {
    return static_cast<T*>(address);
  }
  size_t rank() const { return shape.size(); }
  int64_t size() const { return element_count(shape); }
  /// The number of elements that the axes from `first` up to `last` span.
  int64_t size(size_t first, size_t last) const {
    return element_count(shape.subspan(first, last - first));
  }
  View view() const { return View::dense({shape.begin(), shape.end()}); }
};

/// `element::size_of`, signed as lengths and strides are.
inline int64_t element_size(element::Type type) {
  return static_cast<int64_t>(element::size_of(type));
}

/// A tensor's strides, from a view's.
Strides in_bytes(Strides strides, element::Type type);

inline bool is_on_host(const Tensor& tensor) { return tensor.get_location() == MemoryLocation(); }

/// `tensor` has no gaps, and outlives the result.
inline std::span<std::byte> bytes_of(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data()), tensor.get_byte_size()};
}

/// `tensor` is continuous, and outlives the array.
Array array_of(const Tensor& tensor);
View view_of(const Tensor& tensor);
/// To compare, and not to follow: a weight's elements may be absent until `data` is called.
const void* address_of(const Tensor& tensor);
/// A tensor that shares the memory of `tensor`; `view` is relative to its first element.
Tensor with_view(const Tensor& tensor, const View& view);

/// Between tensors of one type and shape that do not overlap.
void copy_elements(const Tensor& source, const Tensor& destination);
/// Of strings, they are empty.
Tensor make_zeros(element::Type type, Shape shape);

Tensor clone(const Tensor& tensor);
/// A clone that has its own strings and items too.
Tensor deep_copy(const Tensor& tensor);
/// The tensor itself if it is continuous, and otherwise a copy that is.
Tensor continuous(const Tensor& tensor);
/// Bit for bit, for tensors of one type and shape.
bool have_same_bits(const Tensor& first, const Tensor& second);

/// True if the ranges of memory that they span meet.
bool overlap(const Tensor& first, const Tensor& second);

/// Converts as ONNX's Cast does. Reals that an integer type cannot hold saturate.
void convert(const Array& source, const Array& destination);
Tensor convert(const Tensor& tensor, element::Type type);

template <class T>
Tensor make_tensor(Shape shape, const std::vector<T>& values) {
  return clone(Tensor(element::from<T>(), std::move(shape), const_cast<T*>(values.data())));
}

inline Tensor make_tensor(Shape shape, const std::same_as<Shape> auto& values) {
  return make_tensor<int64_t>(std::move(shape), std::vector<int64_t>(values));
}

/// The elements in row-major order, converted to `T`.
template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  const Tensor converted = convert(tensor, element::from<T>());
  return {converted.data<T>(), converted.data<T>() + converted.get_size()};
}

}  // namespace ferrule
