#include "dlpack.hpp"

#include <fmt/format.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <array>

#include "ferrule/error.hpp"
#include "numpy_array.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;
using DLPackCode = nb::dlpack::dtype_code;
using DLPackDevice = std::pair<int, int>;

/// DLPack's number for CUDA's default stream, which an inference waits for.
constexpr int kDefaultStream = 1;

// Those that a GPU has kernels for.
constexpr auto kDLPackCodes = std::to_array<std::pair<element::Type, DLPackCode>>({
    {element::f32, DLPackCode::Float},
    {element::f16, DLPackCode::Float},
    {element::bf16, DLPackCode::Bfloat},
    {element::i64, DLPackCode::Int},
    {element::i32, DLPackCode::Int},
    {element::i16, DLPackCode::Int},
    {element::i8, DLPackCode::Int},
    {element::u64, DLPackCode::UInt},
    {element::u32, DLPackCode::UInt},
    {element::u16, DLPackCode::UInt},
    {element::u8, DLPackCode::UInt},
    {element::boolean, DLPackCode::Bool},
});

nb::dlpack::dtype dlpack_type_of(const std::pair<element::Type, DLPackCode>& row) {
  return {static_cast<uint8_t>(row.second), static_cast<uint8_t>(8 * element::size_of(row.first)),
          1};
}

/// As the deleter of a tensor's owner, it holds the other framework's array. The last handle may go
/// on a thread that does not hold the GIL.
struct Lender {
  nb::ndarray<> array;
  nb::object source;

  void operator()(const void* /*elements*/) {
    const nb::gil_scoped_acquire gil;
    *this = {};
  }
};

DLPackDevice dlpack_device_of(const Tensor& tensor) {
  return {is_on_gpu(tensor) ? nb::device::cuda::value : nb::device::cpu::value,
          tensor.get_location().device_index};
}

// A result is complete when it is handed out, so no stream has to wait for it.
nb::object to_dlpack(const Tensor& tensor, const nb::kwargs& options) {
  if (!is_on_gpu(tensor)) return view_as_array(tensor).attr("__dlpack__")(**options);
  if (const Lender* lender = std::get_deleter<Lender>(tensor.get_owner())) {
    // Only its own framework can have the reader's stream wait for what is still being written.
    lender->source.attr("__dlpack__")("stream"_a = options.attr("get")("stream"));
  }
  const element::Type type = tensor.get_element_type();
  const std::vector<size_t> shape(tensor.get_shape().begin(), tensor.get_shape().end());
  Strides strides = tensor.get_strides();
  for (int64_t& stride : strides) stride /= static_cast<int64_t>(element::size_of(type));
  const auto [kind, number] = dlpack_device_of(tensor);
  const nb::ndarray<nb::array_api> array(
      tensor.data(), shape.size(), shape.data(), nb::cast(Tensor(tensor)), strides.data(),
      dlpack_type_of(*std::ranges::find(kDLPackCodes, type, [](auto& row) { return row.first; })),
      kind, number);
  return nb::cast(array).attr("__dlpack__")(**options);
}

Tensor from_dlpack(nb::handle value) {
  if (Tensor tensor = share_cuda_array(value)) return tensor;
  return share_array(nb::cast<Array>(nb::module_::import_("numpy").attr("from_dlpack")(value)));
}

}  // namespace

Tensor share_cuda_array(nb::handle value) {
  if (is_array(value.ptr()) || !nb::hasattr(value, "__dlpack_device__")) return {};
  if (nb::isinstance<Tensor>(value)) {
    const auto& tensor = nb::cast<const Tensor&>(value);
    return is_on_gpu(tensor) ? tensor : Tensor();
  }
  if (!value.attr("__dlpack_device__")()[0].equal(nb::int_(nb::device::cuda::value))) return {};

  const auto array = nb::cast<nb::ndarray<>>(value.attr("__dlpack__")("stream"_a = kDefaultStream));
  const auto* row = std::ranges::find(kDLPackCodes, array.dtype(), dlpack_type_of);
  if (row == kDLPackCodes.end()) {
    throw Error(fmt::format("a tensor on the GPU cannot hold DLPack's type {} of {} bits",
                            array.dtype().code, array.dtype().bits));
  }
  Strides strides(array.stride_ptr(), array.stride_ptr() + array.ndim());
  for (int64_t& stride : strides) stride *= static_cast<int64_t>(array.itemsize());
  return {row->first,
          Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
          array.data(),
          std::move(strides),
          std::shared_ptr<const void>(array.data(), Lender{array, nb::borrow(value)}),
          {MemoryLocation::Kind::device, array.device_id()}};
}

void bind_dlpack(nb::class_<Tensor>& tensor) {
  tensor
      .def_static("from_dlpack", from_dlpack, "array"_a,
                  "Shares the elements of another framework's array, on the host or a CUDA GPU.")
      .def("__dlpack__", to_dlpack,
           nb::sig("def __dlpack__(self, **options: typing.Any) -> typing.Any"))
      .def("__dlpack_device__", dlpack_device_of);
}

}  // namespace ferrule::python
