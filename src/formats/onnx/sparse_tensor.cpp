#include "formats/onnx/sparse_tensor.hpp"

#include <cstring>

#include "base/error.hpp"
#include "base/tensor_access.hpp"

namespace ferrule::onnx {
namespace {

// `indices` has a row-major position for each value, or its coordinates.
Tensor densify(const Tensor& values, const Tensor& indices, const Shape& shape) {
  require(values && indices, "it lacks values or indices");
  const auto count = static_cast<int64_t>(values.get_size());
  const Shape lengths = indices.get_shape().size() == 1 ? Shape{element_count(shape)} : shape;
  const std::vector<int64_t> coordinates = to_vector<int64_t>(indices);
  require(std::ssize(coordinates) == count * std::ssize(lengths),
          "{} values cannot have the indices {}", count, indices.get_shape());

  const Tensor dense = make_zeros(values.get_element_type(), shape);
  const size_t size = element::size_of(values.get_element_type());
  auto coordinate = coordinates.begin();
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = 0;
    for (const int64_t length : lengths) {
      require(*coordinate >= 0 && *coordinate < length, "index {} is outside {}", *coordinate,
              shape);
      position = position * length + *coordinate++;
    }
    std::memcpy(static_cast<std::byte*>(dense.data()) + position * size,
                static_cast<const std::byte*>(values.data()) + i * size, size);
  }
  return dense.get_element_type() == element::string ? deep_copy(dense) : dense;
}

}  // namespace

NamedTensor decode_sparse(wire::Message message, TensorDecoder& tensors) {
  using namespace wire;
  NamedTensor values;
  Tensor indices;
  std::vector<int64_t> shape;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(1): values = tensors.decode(message.get_message()); break;
      case delimited(2): indices = tensors.decode(message.get_message()).tensor; break;
      case varint(3):
      case delimited(3): append(message, shape); break;
      default: message.skip();
    }
  }
  tensors.finish();
  return {values.name, concerning(fmt::format("sparse tensor '{}'", values.name),
                                  [&] { return densify(values.tensor, indices, shape); })};
}

}  // namespace ferrule::onnx
