#include "values.hpp"

#include <fmt/core.h>

#include "ferrule/error.hpp"
#include "ferrule/onnx_tensor.hpp"

namespace ferrule::ort {
namespace {

element::Type to_element_type(ONNXTensorElementDataType type) {
  // From here on ONNX Runtime numbers the types otherwise than ONNX does.
  switch (const int code = type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2: return element::u2;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2: return element::i2;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 + 1: return element::f8e8m0;
    default: return from_onnx_type(code);
  }
}

bool is_packed(element::Type type) { return element::bit_width(type) < 8; }

struct Layout {
  ONNXTensorElementDataType type;
  Shape shape;
};

Layout layout_of(Ort::ConstValue value) {
  if (host_release < kReleaseWithRanks) {
    const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
    return {info.GetElementType(), info.GetShape()};
  }
  ONNXTensorElementDataType type{};
  Ort::Value::Shape lengths{};
  value.GetTensorElementTypeAndShapeDataReference(type, lengths);
  return {type, Shape(lengths.shape, lengths.shape + lengths.shape_len)};
}

Tensor copy_strings(Ort::ConstValue value, Shape shape) {
  std::vector<std::string> strings(value.GetTensorTypeAndShapeInfo().GetElementCount());
  for (size_t i = 0; i < strings.size(); ++i) strings[i] = value.GetStringTensorElement(i);
  return Tensor::of_strings(std::move(shape), std::move(strings));
}

PartialShape to_partial_shape(Ort::ConstTensorTypeAndShapeInfo info) {
  const std::vector<int64_t> lengths = info.GetShape();
  if (lengths.empty() && (host_release < kReleaseWithRanks || !info.HasShape())) {
    return PartialShape::dynamic();
  }
  const std::vector<const char*> names = info.GetSymbolicDimensions();
  std::vector<Dimension> dimensions;
  dimensions.reserve(lengths.size());
  for (size_t axis = 0; axis < lengths.size(); ++axis) {
    dimensions.push_back(lengths[axis] < 0 ? Dimension(names[axis]) : Dimension(lengths[axis]));
  }
  return dimensions;
}

Port to_port(const std::string& name, Ort::ConstTypeInfo type, PortForm form) {
  const ONNXType kind = type == nullptr ? ONNX_TYPE_UNKNOWN : type.GetONNXType();
  if (kind == ONNX_TYPE_TENSOR) {
    const Ort::ConstTensorTypeAndShapeInfo info = type.GetTensorTypeAndShapeInfo();
    return {name, to_element_type(info.GetElementType()), to_partial_shape(info), std::move(form)};
  }
  if (kind == ONNX_TYPE_SEQUENCE && !std::exchange(form.is_sequence, true)) {
    return to_port(name, type.GetSequenceTypeInfo().GetSequenceElementType().GetConst(), form);
  }
  if (kind == ONNX_TYPE_OPTIONAL && !std::exchange(form.is_optional, true)) {
    return to_port(name, type.GetOptionalTypeInfo().GetOptionalElementType().GetConst(), form);
  }
  throw Error(fmt::format("'{}' is not a tensor, a sequence of them or an optional one", name));
}

}  // namespace

Shape shape_of(Ort::ConstValue value) { return layout_of(value).shape; }

Tensor to_tensor(Ort::ConstValue value, Ownership ownership) {
  auto [code, shape] = layout_of(value);
  const element::Type type = to_element_type(code);
  if (type == element::string) return copy_strings(value, std::move(shape));
  const void* data = value.GetTensorRawData();
  if (ownership == Ownership::borrowed && !is_packed(type) &&
      reinterpret_cast<uintptr_t>(data) % element::size_of(type) == 0) {
    return {type, std::move(shape), const_cast<void*>(data)};
  }
  return from_onnx_data(type, shape,
                        {static_cast<const std::byte*>(data), value.GetTensorSizeInBytes()});
}

Port to_port(Ort::ConstValueInfo value) {
  const OrtTypeInfo* type = nullptr;
  const Ort::Status absent_if_unknown(Ort::GetApi().GetValueInfoTypeInfo(value, &type));
  return to_port(value.GetName(), Ort::ConstTypeInfo(type), {});
}

bool can_cross(Ort::ConstValueInfo value) try {
  const Port port = to_port(value);
  const PortForm& form = port.get_form();
  return !form.is_sequence && !form.is_optional && !is_packed(port.get_element_type());
} catch (const Error&) {
  return false;
}

}  // namespace ferrule::ort
