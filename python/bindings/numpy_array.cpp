// NumPy's C interface reads and makes an array in a fraction of the time that the buffer and DLPack
// protocols take, which decides the cost of calling a small model.
#include "numpy_array.hpp"

#include <fmt/format.h>
#include <nanobind/stl/string.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "ferrule/error.hpp"

namespace ferrule::python {
namespace {

struct BuiltinType {
  element::Type type;
  int number;
};

constexpr auto kBuiltinTypes = std::to_array<BuiltinType>({
    {element::f32, NPY_FLOAT32},
    {element::f64, NPY_FLOAT64},
    {element::f16, NPY_FLOAT16},
    {element::i64, NPY_INT64},
    {element::i32, NPY_INT32},
    {element::i16, NPY_INT16},
    {element::i8, NPY_INT8},
    {element::u64, NPY_UINT64},
    {element::u32, NPY_UINT32},
    {element::u16, NPY_UINT16},
    {element::u8, NPY_UINT8},
    {element::boolean, NPY_BOOL},
});

/// A type that NumPy has only through the package ml_dtypes.
struct ExtensionType {
  element::Type type;
  const char* name;
};

constexpr auto kExtensionTypes = std::to_array<ExtensionType>({
    {element::bf16, "bfloat16"},
    {element::f8e4m3, "float8_e4m3fn"},
    {element::f8e4m3fnuz, "float8_e4m3fnuz"},
    {element::f8e5m2, "float8_e5m2"},
    {element::f8e5m2fnuz, "float8_e5m2fnuz"},
    {element::f8e8m0, "float8_e8m0fnu"},
    {element::f6e2m3, "float6_e2m3fn"},
    {element::f6e3m2, "float6_e3m2fn"},
    {element::f4e2m1, "float4_e2m1fn"},
    {element::i4, "int4"},
    {element::u4, "uint4"},
    {element::i2, "int2"},
    {element::u2, "uint2"},
});

PyArrayObject* as_numpy(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }
PyArray_Descr* as_descr(nb::handle dtype) { return reinterpret_cast<PyArray_Descr*>(dtype.ptr()); }

Array checked_array(PyObject* new_reference) {
  if (new_reference == nullptr) throw nb::python_error();
  return nb::steal<Array>(new_reference);
}

bool has_type(nb::handle array, element::Type type) {
  return PyArray_EquivTypes(PyArray_DESCR(as_numpy(array)), as_descr(to_dtype(type)));
}

element::Type element_type_of(const Array& array) {
  for (const BuiltinType& builtin : kBuiltinTypes) {
    if (has_type(array, builtin.type)) return builtin.type;
  }
  for (const ExtensionType& extension : kExtensionTypes) {
    if (has_type(array, extension.type)) return extension.type;
  }
  throw Error(
      fmt::format("a tensor cannot hold {}", nb::str(array.attr("dtype").attr("name")).c_str()));
}

Tensor view_as_tensor(const Array& array, element::Type type, std::shared_ptr<const void> owner) {
  const npy_intp* lengths = PyArray_DIMS(as_numpy(array));
  Shape shape(lengths, lengths + PyArray_NDIM(as_numpy(array)));
  return {type, std::move(shape), PyArray_DATA(as_numpy(array)), {}, std::move(owner)};
}

Tensor copy_of(const Tensor& source) {
  Tensor copy(source.get_element_type(), source.get_shape());
  source.copy_to(copy);
  return copy;
}

// The last handle to a tensor may go on a thread that does not hold the GIL.
std::shared_ptr<const void> keep_alive(const Array& array) {
  return {array.inc_ref().ptr(), [](PyObject* object) {
            const nb::gil_scoped_acquire gil;
            Py_DECREF(object);
          }};
}

nb::capsule keep_alive(const Tensor& tensor) {
  using Owner = std::shared_ptr<const void>;
  return {new Owner(tensor.get_owner()),
          [](void* owner) noexcept { delete static_cast<Owner*>(owner); }};
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

bool is_array(PyObject* object) { return PyArray_Check(object); }

DType to_dtype(element::Type type) {
  for (const BuiltinType& builtin : kBuiltinTypes) {
    if (builtin.type == type) {
      return nb::steal<DType>(reinterpret_cast<PyObject*>(PyArray_DescrFromType(builtin.number)));
    }
  }
  const auto* extension = std::ranges::find(kExtensionTypes, type, &ExtensionType::type);
  const nb::object scalar_type =
      type == element::string ? nb::str("object")
                              : nb::getattr(nb::module_::import_("ml_dtypes"), extension->name);
  return nb::borrow<DType>(nb::module_::import_("numpy").attr("dtype")(scalar_type));
}

ShapeTuple to_tuple(const Shape& shape) {
  nb::list lengths;
  for (const int64_t length : shape) lengths.append(length);
  return nb::tuple(lengths);
}

Array view_as_array(const Tensor& tensor) {
  const Shape& shape = tensor.get_shape();
  const Strides strides = tensor.is_continuous() ? Strides() : tensor.get_strides();
  Array array = checked_array(PyArray_NewFromDescr(
      &PyArray_Type, as_descr(to_dtype(tensor.get_element_type()).release()),
      static_cast<int>(shape.size()), shape.data(), strides.empty() ? nullptr : strides.data(),
      tensor.data(), NPY_ARRAY_WRITEABLE, nullptr));
  PyArray_SetBaseObject(as_numpy(array), keep_alive(tensor).release().ptr());
  return array;
}

Array as_input_array(nb::handle value, const Port& input) {
  const element::Type type = input.get_element_type();
  if (is_array(value.ptr()) && PyArray_ISCARRAY_RO(as_numpy(value)) && has_type(value, type)) {
    return nb::borrow<Array>(value);
  }
  const nb::object convert = nb::module_::import_("ferrule._conversion").attr("convert_input");
  return nb::cast<Array>(convert(value, to_dtype(type), input.get_any_name()));
}

Tensor borrow_input_array(const Array& array, const Port& input) {
  return view_as_tensor(array, input.get_element_type(), nullptr);
}

Tensor share_input_array(const Array& array, const Port& input) {
  return view_as_tensor(array, input.get_element_type(), keep_alive(array));
}

Tensor copy_input_array(const Array& array, const Port& input) {
  return copy_of(borrow_input_array(array, input));
}

Tensor share_array(const Array& array) {
  if (!PyArray_ISCARRAY(as_numpy(array))) {
    throw Error("a shared array must be writable, C-contiguous, aligned and in native byte order");
  }
  return view_as_tensor(array, element_type_of(array), keep_alive(array));
}

Tensor copy_array(const ArrayLike& value) {
  const Array dense =
      checked_array(PyArray_FROM_OF(value.ptr(), NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED));
  return copy_of(view_as_tensor(dense, element_type_of(dense), nullptr));
}

}  // namespace ferrule::python
