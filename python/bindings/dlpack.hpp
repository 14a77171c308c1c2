#pragma once

#include "bindings.hpp"
#include "ferrule/tensor.hpp"

// Tensors in a GPU's memory, which come from other frameworks and go to them through DLPack.
namespace ferrule::python {

inline bool is_on_gpu(const Tensor& tensor) {
  return tensor && tensor.get_location().kind == MemoryLocation::Kind::device;
}

/// A view of a CUDA array of any framework, or an empty handle if the value is something else.
Tensor share_cuda_array(nb::handle value);

void bind_dlpack(nb::class_<Tensor>& tensor);

}  // namespace ferrule::python
