#include "devices/gpu/cuda/cudnn_graph.hpp"

#include <limits>

#include "base/error.hpp"
#include "ferrule/device_failure.hpp"

namespace ferrule::gpu::cuda {
namespace {

Descriptor describe_tensor(int64_t number, const Problem::Array& array) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, number)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE,
           array.type == element::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, array.view.shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, array.view.strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kRoutineAlignment);
}

}  // namespace

const CudnnApi& cudnn() {
  static const CudnnApi loaded;
  return loaded;
}

void check_cudnn(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw DeviceFailure(fmt::format("cuDNN failed with {}", cudnn().cudnnGetErrorString(status)));
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  check_cudnn(cudnn().cudnnBackendCreateDescriptor(type, &state_->handle));
}

Descriptor::State::~State() {
  if (handle != nullptr && !is_inherited()) cudnn().cudnnBackendDestroyDescriptor(handle);
}

Descriptor& Descriptor::set(Name name, cudnnBackendAttributeType_t type, int64_t count,
                            const void* values) {
  check_cudnn(cudnn().cudnnBackendSetAttribute(handle(), name, type, count, values));
  return *this;
}

Descriptor& Descriptor::set(Name name, const std::vector<Descriptor>& parts) {
  std::vector<cudnnBackendDescriptor_t> handles;
  handles.reserve(parts.size());
  for (const Descriptor& part : parts)
    handles.push_back(state_->needed.emplace_back(part).handle());
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(handles),
             static_cast<const void*>(handles.data()));
}

Descriptor& Descriptor::finalize() {
  check_cudnn(cudnn().cudnnBackendFinalize(handle()));
  return *this;
}

int64_t Descriptor::get(Name name, cudnnBackendAttributeType_t type, int64_t most,
                        void* values) const {
  int64_t count = 0;
  check_cudnn(cudnn().cudnnBackendGetAttribute(handle(), name, type, most, &count, values));
  return values == nullptr ? count : std::min(count, most);
}

int64_t Descriptor::count_parts(Name name) const {
  return get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
}

// cuDNN fills in descriptors that the caller has made.
std::vector<Descriptor> Descriptor::parts(Name name, cudnnBackendDescriptorType_t type,
                                          int64_t most) const {
  std::vector<Descriptor> parts;
  std::vector<cudnnBackendDescriptor_t> handles(most);
  for (cudnnBackendDescriptor_t& handle : handles) {
    handle = parts.emplace_back(type).handle();
    parts.back().state_->needed.push_back(*this);
  }
  if (most == 0) return parts;
  const int64_t count =
      get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(handles.data()));
  parts.erase(parts.begin() + count, parts.end());
  return parts;
}

Descriptor OperationGraph::argument(int64_t place, const Problem::Array& array) {
  return describe_tensor(place, array).finalize();
}

Descriptor OperationGraph::scalar(int64_t place, size_t rank) {
  return describe_tensor(place, {element::f32, View::dense(Shape(rank, 1))})
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, true)
      .finalize();
}

Descriptor OperationGraph::intermediate(const View& view, element::Type type) {
  return describe_tensor(next_number_++, {type, view})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, true)
      .finalize();
}

Descriptor OperationGraph::convolve(const Problem::Convolution& convolution,
                                    const Descriptor& image, const Descriptor& filters,
                                    Descriptor result) {
  const Descriptor window =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{std::ssize(convolution.strides)})
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, convolution.pads_before)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, convolution.pads_after)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, convolution.dilations)
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, convolution.strides)
          .finalize();
  operations_.push_back(Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, image)
                            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, filters)
                            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, result)
                            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
                            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F)
                            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F)
                            .finalize());
  return result;
}

Descriptor OperationGraph::multiply(const Descriptor& left, const Descriptor& right,
                                    Descriptor result) {
  const Descriptor arithmetic = Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                                    .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT)
                                    .finalize();
  operations_.push_back(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, left)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, right)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, arithmetic)
                            .finalize());
  return result;
}

Descriptor OperationGraph::map(cudnnPointwiseMode_t mode, const std::vector<Descriptor>& operands,
                               Descriptor result) {
  Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.set(CUDNN_ATTR_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT);
  if (mode == CUDNN_POINTWISE_RELU_FWD) {
    function.set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, 0.0)
        .set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, double{std::numeric_limits<float>::max()});
  }
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, operands[0])
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
  if (operands.size() > 1) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, operands[1]);
  operations_.push_back(operation.finalize());
  return result;
}

Descriptor OperationGraph::reduce(cudnnReduceTensorOp_t kind, const Descriptor& operand,
                                  Descriptor result) {
  const Descriptor reduction = Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                                   .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                                   .set(CUDNN_ATTR_REDUCTION_OPERATOR, kind)
                                   .finalize();
  operations_.push_back(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, operand)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result)
                            .finalize());
  return result;
}

Descriptor OperationGraph::finalize(cudnnHandle_t handle) const {
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle)
      .finalize();
}

}  // namespace ferrule::gpu::cuda
