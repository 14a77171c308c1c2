#include "base/tensor_access.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/strided_copy.hpp"
#include "base/tensor_internals.hpp"

namespace ferrule {
namespace {

Interval address_range(const Tensor& tensor) {
  const auto first = reinterpret_cast<intptr_t>(address_of(tensor));
  const auto bytes = static_cast<int64_t>(tensor.get_byte_size());
  if (tensor.is_continuous()) return {first, first + bytes};
  const Interval reach = view_of(tensor).reach();
  const int64_t size = element_size(tensor.get_element_type());
  return {first + reach.begin * size, first + reach.end * size};
}

}  // namespace

Strides in_bytes(Strides strides, element::Type type) {
  for (int64_t& stride : strides) stride *= element_size(type);
  return strides;
}

Array array_of(const Tensor& tensor) {
  return {tensor.get_element_type(), tensor.get_shape(), tensor.data()};
}

View view_of(const Tensor& tensor) {
  if (tensor.is_continuous()) return View::dense(tensor.get_shape());
  Strides strides = tensor.get_strides();
  for (int64_t& stride : strides) stride /= element_size(tensor.get_element_type());
  return {tensor.get_shape(), std::move(strides)};
}

const void* address_of(const Tensor& tensor) { return TensorInternals::address(tensor); }

Tensor with_view(const Tensor& tensor, const View& view) {
  const element::Type type = tensor.get_element_type();
  void* first =
      static_cast<std::byte*>(TensorInternals::address(tensor)) + view.offset * element_size(type);
  Tensor result(type, view.shape, first, in_bytes(view.strides, type), tensor.get_owner());
  TensorInternals::block(result) = TensorInternals::block(tensor);
  return result;
}

void copy_elements(const Tensor& source, const Tensor& destination) {
  require(is_on_host(source) && is_on_host(destination),
          "a tensor that is on the GPU cannot be copied by the host");
  if (source.is_continuous() && destination.is_continuous()) {
    std::ranges::copy(bytes_of(source), static_cast<std::byte*>(destination.data()));
    return;
  }
  StridedCopy(source.get_element_type(), view_of(source), view_of(destination))
      .run(source.data(), destination.data());
}

Tensor make_zeros(element::Type type, Shape shape) {
  Tensor zeros(type, std::move(shape));
  std::ranges::fill(bytes_of(zeros), std::byte{0});
  return zeros;
}

Tensor clone(const Tensor& tensor) {
  Tensor copy(tensor.get_element_type(), tensor.get_shape());
  copy_elements(tensor, copy);
  return copy;
}

Tensor deep_copy(const Tensor& tensor) {
  if (tensor.is_sequence()) {
    std::vector<Tensor> items = tensor.get_items();
    for (Tensor& item : items) item = deep_copy(item);
    return Tensor::of_items(tensor.get_element_type(), std::move(items));
  }
  return tensor.get_element_type() == element::string
             ? Tensor::of_strings(tensor.get_shape(), tensor.get_strings())
             : clone(tensor);
}

Tensor continuous(const Tensor& tensor) { return tensor.is_continuous() ? tensor : clone(tensor); }

bool have_same_bits(const Tensor& first, const Tensor& second) {
  return std::ranges::equal(bytes_of(continuous(first)), bytes_of(continuous(second)));
}

bool overlap(const Tensor& first, const Tensor& second) {
  const Interval a = address_range(first);
  const Interval b = address_range(second);
  return std::max(a.begin, b.begin) < std::min(a.end, b.end);
}

}  // namespace ferrule
