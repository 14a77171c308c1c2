#include "base/tensor_access.hpp"

#include <limits>

#include "base/dispatch.hpp"
#include "base/strided_copy.hpp"

namespace ferrule {
namespace {

int64_t element_size(const Tensor& tensor) {
  return static_cast<int64_t>(element::size_of(tensor.get_element_type()));
}

Interval address_range(const Tensor& tensor) {
  const auto first = reinterpret_cast<intptr_t>(tensor.data());
  const auto bytes = static_cast<int64_t>(tensor.get_byte_size());
  if (tensor.is_continuous()) return {first, first + bytes};
  Interval range{first, first + element_size(tensor)};
  const Strides strides = tensor.get_strides();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const int64_t reach = strides[axis] * (tensor.get_shape()[axis] - 1);
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

template <class T>
auto widen(T value) {
  if constexpr (std::is_integral_v<T> || sizeof(T) > 2) {
    return value;
  } else {
    return static_cast<float>(value);
  }
}

template <class To, class From>
To narrow(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return std::isnan(value) ? 0 : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

Array array_of(const Tensor& tensor) {
  return {tensor.get_element_type(), tensor.get_shape(), tensor.data()};
}

View view_of(const Tensor& tensor) {
  Strides strides = tensor.get_strides();
  for (int64_t& stride : strides) stride /= element_size(tensor);
  return {tensor.get_shape(), std::move(strides)};
}

Tensor with_view(const Tensor& tensor, const View& view) {
  Strides strides = view.strides;
  for (int64_t& stride : strides) stride *= element_size(tensor);
  void* first = static_cast<std::byte*>(tensor.data()) + view.offset * element_size(tensor);
  return {tensor.get_element_type(), view.shape, first, std::move(strides), tensor.get_owner()};
}

void copy_elements(const Tensor& source, const Tensor& destination) {
  StridedCopy(source.get_element_type(), view_of(source), view_of(destination))
      .run(source.data(), destination.data());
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

bool overlap(const Tensor& first, const Tensor& second) {
  const Interval a = address_range(first);
  const Interval b = address_range(second);
  return std::max(a.begin, b.begin) < std::min(a.end, b.end);
}

void convert(const Array& source, const Array& destination) {
  const int64_t size = source.size();
  visit_any(source.type, [&]<class From> {
    const From* from = source.data<From>();
    if (destination.type == element::boolean) {
      std::transform(from, from + size, destination.data<bool>(),
                     [](From value) { return widen(value) != 0; });
      return;
    }
    visit_any(destination.type, [&]<class To> {
      std::transform(from, from + size, destination.data<To>(),
                     [](From value) { return narrow<To>(widen(value)); });
    });
  });
}

Tensor convert(const Tensor& tensor, element::Type type) {
  Tensor source = continuous(tensor);
  if (source.get_element_type() == type) return source;
  Tensor result(type, source.get_shape());
  convert(array_of(source), array_of(result));
  return result;
}

}  // namespace ferrule
