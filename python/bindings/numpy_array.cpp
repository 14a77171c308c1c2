// NumPy's C interface reads and makes an array in a fraction of the time that the buffer and DLPack
// protocols take, which decides the cost of calling a small model.
#include "numpy_array.hpp"

#include <fmt/format.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dlpack.hpp"
#include "ferrule/error.hpp"
#include "ferrule/growing_cache.hpp"
#include "gil.hpp"
#include "text.hpp"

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

Shape shape_of(const Array& array) {
  const npy_intp* lengths = PyArray_DIMS(as_numpy(array));
  return {lengths, lengths + PyArray_NDIM(as_numpy(array))};
}

using Owner = std::shared_ptr<const void>;
constexpr const char* kOwnerName = "ferrule.owner";

// Null unless the array is a view of a tensor.
const Owner* owner_of(nb::handle array) {
  PyObject* base = array.ptr();
  while (base != nullptr && PyArray_Check(base)) base = PyArray_BASE(as_numpy(base));
  if (PyCapsule_IsValid(base, kOwnerName) == 0) return nullptr;
  return static_cast<const Owner*>(PyCapsule_GetPointer(base, kOwnerName));
}

// A result that is fed back keeps its own owner, by which the request knows it.
Tensor view_as_tensor(const Array& array, element::Type type, Owner owner) {
  PyArrayObject* numpy = as_numpy(array);
  if (const Owner* own = owner_of(array); own != nullptr && *own) owner = *own;
  Strides strides;
  if (!PyArray_IS_C_CONTIGUOUS(numpy)) {
    strides = {PyArray_STRIDES(numpy), PyArray_STRIDES(numpy) + PyArray_NDIM(numpy)};
  }
  return {type, shape_of(array), PyArray_DATA(numpy), std::move(strides), std::move(owner)};
}

std::string to_utf8(nb::handle object, std::string_view holder) {
  if (!PyUnicode_Check(object.ptr()) && !PyBytes_Check(object.ptr())) {
    throw Error(fmt::format("{} takes strings, but got {}", holder, nb::inst_name(object).c_str()));
  }
  const nb::object text =
      PyBytes_Check(object.ptr())
          ? nb::steal(PyUnicode_FromEncodedObject(object.ptr(), "utf-8", nullptr))
          : nb::borrow(object);
  Py_ssize_t size = 0;
  const char* utf8 = text.is_valid() ? PyUnicode_AsUTF8AndSize(text.ptr(), &size) : nullptr;
  if (utf8 != nullptr) return {utf8, static_cast<size_t>(size)};
  const nb::python_error cause;
  throw Error(fmt::format("{} takes UTF-8: {}", holder, nb::str(cause.value()).c_str()));
}

// `objects` is dense. `holder` names the tensor in errors.
Tensor copy_strings(const Array& objects, std::string_view holder) {
  auto* const* elements = static_cast<PyObject**>(PyArray_DATA(as_numpy(objects)));
  std::vector<std::string> strings(PyArray_SIZE(as_numpy(objects)));
  for (size_t i = 0; i < strings.size(); ++i) {
    strings[i] = to_utf8(elements[i] == nullptr ? Py_None : elements[i], holder);
  }
  return Tensor::of_strings(shape_of(objects), std::move(strings));
}

Array array_of_strings(const Tensor& tensor) {
  const Shape& shape = tensor.get_shape();
  Array array =
      checked_array(PyArray_SimpleNew(static_cast<int>(shape.size()), shape.data(), NPY_OBJECT));
  auto** element = static_cast<PyObject**>(PyArray_DATA(as_numpy(array)));
  for (const std::string& string : tensor.get_strings()) {
    *element = PyUnicode_DecodeUTF8(string.data(), std::ssize(string), nullptr);
    if (*element++ != nullptr) continue;
    const nb::python_error cause;
    throw Error(fmt::format("a string is not UTF-8: {}", nb::str(cause.value()).c_str()));
  }
  return array;
}

bool takes_strings(const Port& input) { return input.get_element_type() == element::string; }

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
  return {new Owner(tensor.get_owner()), kOwnerName,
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
  if (type == element::nf4) throw Error("NumPy has no type for nf4");
  const auto* extension = std::ranges::find(kExtensionTypes, type, &ExtensionType::type);
  const nb::object scalar_type =
      type == element::string ? nb::str("object")
                              : nb::getattr(nb::module_::import_("ml_dtypes"), extension->name);
  return nb::borrow<DType>(nb::module_::import_("numpy").attr("dtype")(scalar_type));
}

element::Type element_type_of(const Array& array) {
  if (std::string_view("OSTU").find(PyArray_DESCR(as_numpy(array))->kind) != std::string::npos) {
    return element::string;
  }
  for (const BuiltinType& builtin : kBuiltinTypes) {
    if (has_type(array, builtin.type)) return builtin.type;
  }
  for (const ExtensionType& extension : kExtensionTypes) {
    if (has_type(array, extension.type)) return extension.type;
  }
  throw Error(
      fmt::format("a tensor cannot hold {}", nb::str(array.attr("dtype").attr("name")).c_str()));
}

Array view_as_array(const Tensor& tensor) {
  if (is_on_gpu(tensor))
    throw Error("the tensor is on a GPU: read it with a framework's from_dlpack");
  if (tensor.get_element_type() == element::string) return array_of_strings(tensor);
  const Shape& shape = tensor.get_shape();
  const Strides strides = tensor.is_continuous() ? Strides() : tensor.get_strides();
  Array array = checked_array(PyArray_NewFromDescr(
      &PyArray_Type, as_descr(to_dtype(tensor.get_element_type()).release()),
      static_cast<int>(shape.size()), shape.data(), strides.empty() ? nullptr : strides.data(),
      tensor.data(), is_growing_cache(tensor) ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
  PyArray_SetBaseObject(as_numpy(array), keep_alive(tensor).release().ptr());
  return array;
}

Array as_input_array(nb::handle value, const Port& input) {
  const element::Type type = input.get_element_type();
  if (is_array(value.ptr()) && PyArray_ISBEHAVED_RO(as_numpy(value)) && has_type(value, type) &&
      (PyArray_IS_C_CONTIGUOUS(as_numpy(value)) || owner_of(value) != nullptr)) {
    return nb::borrow<Array>(value);
  }
  const nb::object convert = nb::module_::import_("ferrule._conversion").attr("convert_input");
  return nb::cast<Array>(
      call_or_await_exit([&] { return convert(value, to_dtype(type), input.get_any_name()); }));
}

Tensor borrow_input_array(const Array& array, const Port& input) {
  if (takes_strings(input)) return copy_input_array(array, input);
  return view_as_tensor(array, input.get_element_type(), nullptr);
}

Tensor share_input_array(const Array& array, const Port& input) {
  if (takes_strings(input)) return copy_input_array(array, input);
  return view_as_tensor(array, input.get_element_type(), keep_alive(array));
}

Tensor copy_input_array(const Array& array, const Port& input) {
  if (takes_strings(input)) {
    return copy_strings(array, fmt::format("input '{}'", input.get_any_name()));
  }
  const Tensor view = view_as_tensor(array, input.get_element_type(), nullptr);
  return is_growing_cache(view) ? view : copy_of(view);  // nothing changes such a cache
}

Tensor share_array(const Array& array) {
  if (!PyArray_ISCARRAY(as_numpy(array))) {
    throw Error("a shared array must be writable, C-contiguous, aligned and in native byte order");
  }
  const element::Type type = element_type_of(array);
  if (type == element::string) throw Error("an array of strings cannot be shared, only copied");
  return view_as_tensor(array, type, keep_alive(array));
}

Tensor copy_array(const ArrayLike& value) {
  const Array dense = checked_array(call_or_await_exit(
      [&] { return PyArray_FROM_OF(value.ptr(), NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED); }));
  const element::Type type = element_type_of(dense);
  if (type != element::string) return copy_of(view_as_tensor(dense, type, nullptr));
  return copy_strings(checked_array(PyArray_FROM_OTF(value.ptr(), NPY_OBJECT, NPY_ARRAY_CARRAY_RO)),
                      "a tensor of objects");
}

}  // namespace ferrule::python
