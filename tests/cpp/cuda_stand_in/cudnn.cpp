// The real cuDNN checks each descriptor, and chooses and builds the engines, for an H100 that is
// only described to it. In the place of running one, the graph runs on the reference kernels.
#include <cudnn_graph.h>

#include <cstring>
#include <map>

#include "base/system/shared_library.hpp"
#include "graph/encoded_weights.hpp"
#include "ops/convolution.hpp"
#include "ops/formula.hpp"
#include "stand_in.hpp"

namespace ferrule::stand_in {
namespace {

// As CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION has it.
constexpr std::string_view kH100 = R"({
  "deviceName": "NVIDIA H100", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0,
  "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "multiProcessorCount": 132,
  "warpSize": 32, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
  "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64],
  "regsPerBlock": 65536, "maxRegistersPerSM": 65536, "maxSharedMemoryPerBlock": 49152,
  "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
  "oversizedSharedMemoryPerBlock": 0, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
  "memoryBusWidth": 5120, "l2CacheSize": 52428800, "totalGlobalMem": 85000000000})";

template <class Function>
Function* real(Function& /*own*/, const char* name) {
  static const SharedLibrary library(CUDNN_GRAPH_LIBRARY);
  return library.find<Function>(name);
}
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define REAL(function) real(function, #function)

/// What has been set in a descriptor.
struct Record {
  cudnnBackendDescriptorType_t type;
  std::map<int, Shape> words = {};  // each element in 64 bits
  std::map<int, std::vector<std::shared_ptr<Record>>> parts = {};

  int64_t word(int name) const { return words.at(name).front(); }
  const Record& part(int name) const { return *parts.at(name).front(); }
};
auto& records = *new std::map<void*, std::shared_ptr<Record>>();
CUstream handles_stream = nullptr;

void* described_h100() {
  void* device = nullptr;
  REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device);
  REAL(cudnnBackendSetAttribute)
  (device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, kH100.size(), kH100.data());
  insist(REAL(cudnnBackendFinalize)(device) == CUDNN_STATUS_SUCCESS,
         "this release of cuDNN describes devices in another way");
  return device;
}

element::Type type_of(const Record& tensor) {
  return tensor.word(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_HALF ? element::f16 : element::f32;
}

class Evaluation {
 public:
  explicit Evaluation(std::map<int64_t, Tensor> arguments) : arguments_(std::move(arguments)) {}

  void run(const Record& operation) {
    const auto in = [&](int name) { return read(operation.part(name)); };
    const auto out = [&](int name, Value value) { write(operation.part(name), value); };
    switch (operation.type) {
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        return out(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                   convolve(operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC),
                            in(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X),
                            in(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W)));
      case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        return out(
            CUDNN_ATTR_OPERATION_MATMUL_CDESC,
            multiply(in(CUDNN_ATTR_OPERATION_MATMUL_ADESC), in(CUDNN_ATTR_OPERATION_MATMUL_BDESC)));
      case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: {
        const bool is_sum = operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
                                .word(CUDNN_ATTR_REDUCTION_OPERATOR) == CUDNN_REDUCE_TENSOR_ADD;
        return out(CUDNN_ATTR_OPERATION_REDUCTION_YDESC,
                   reduce(is_sum ? ops::Reduce::Kind::sum : ops::Reduce::Kind::max,
                          in(CUDNN_ATTR_OPERATION_REDUCTION_XDESC), {3}));
      }
      default: return out(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, map(operation));
    }
  }

 private:
  static Value convolve(const Record& window, Value image, Value filters) {
    insist(window.word(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION,
           "the filters would be mirrored");
    ops::Conv conv{.groups = image.shape()[1].value() / filters.shape()[1].value()};
    for (int64_t axis = 0; axis + 2 < image.rank(); ++axis) {
      const auto at = [&](int name) { return window.words.at(name)[axis]; };
      conv.window.axes.push_back(
          {filters.shape()[axis + 2].value(), at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
           at(CUDNN_ATTR_CONVOLUTION_DILATIONS), at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
           at(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)});
    }
    return image.graph().add(conv, {image, filters});
  }

  // A run of the left side's heads shares one of the right side's.
  static Value multiply(Value left, Value right) {
    const Shape a = to_shape(left.shape()), b = to_shape(right.shape());
    return reshape(matmul(reshape(left, Shape{a[0], b[1], a[1] / b[1] * a[2], a[3]}), right),
                   Shape{a[0], a[1], a[2], b[3]});
  }

  Value map(const Record& operation) {
    const Value x = read(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
    const auto b = [&] { return read(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC)); };
    switch (operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                .word(CUDNN_ATTR_POINTWISE_MODE)) {
      case CUDNN_POINTWISE_ADD: return x + b();
      case CUDNN_POINTWISE_SUB: return x - b();
      case CUDNN_POINTWISE_MUL: return x * b();
      case CUDNN_POINTWISE_DIV: return x / b();
      case CUDNN_POINTWISE_EXP: return apply(ops::Unary::Kind::exp, x);
      case CUDNN_POINTWISE_LOG: return apply(ops::Unary::Kind::log, x);
      case CUDNN_POINTWISE_RELU_FWD: return apply(ops::kRelu, x);
      default: std::abort();
    }
  }

  Value read(const Record& tensor) {
    const int64_t number = tensor.word(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    return graph_.add_constant(convert(arguments_.at(number), element::f32));
  }

  void write(const Record& tensor, Value value) {
    const Tensor result = convert(compute(value), type_of(tensor));
    insist(result.get_shape() == tensor.words.at(CUDNN_ATTR_TENSOR_DIMENSIONS),
           "a result of cuDNN has another shape");
    const auto [entry, is_new] =
        arguments_.emplace(tensor.word(CUDNN_ATTR_TENSOR_UNIQUE_ID), result);
    if (!is_new) result.copy_to(entry->second);
  }

  Graph graph_;
  std::map<int64_t, Tensor> arguments_;
};

using Operations = std::vector<std::shared_ptr<Record>>;

// What finds each tensor of the pack when the work is done. One that is passed by value is read
// now.
std::map<int64_t, std::function<Tensor()>> find_arguments(const Operations& operations,
                                                          const Record& pack) {
  std::map<int64_t, std::function<Tensor()>> arguments;
  const Shape& numbers = pack.words.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  for (const auto& operation : operations) {
    for (const auto& [name, parts] : operation->parts) {
      const Record& tensor = *parts.front();
      if (tensor.type != CUDNN_BACKEND_TENSOR_DESCRIPTOR ||
          tensor.words.contains(CUDNN_ATTR_TENSOR_IS_VIRTUAL)) {
        continue;
      }
      const int64_t number = tensor.word(CUDNN_ATTR_TENSOR_UNIQUE_ID);
      const size_t place = std::ranges::find(numbers, number) - numbers.begin();
      insist(place < numbers.size(), "a tensor of cuDNN has no address");
      auto* address =
          std::bit_cast<float*>(pack.words.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[place]);
      const View view{tensor.words.at(CUDNN_ATTR_TENSOR_DIMENSIONS),
                      tensor.words.at(CUDNN_ATTR_TENSOR_STRIDES)};
      if (tensor.words.contains(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
        arguments[number] = [value = clone({element::f32, view.shape, address})] { return value; };
      } else {
        arguments[number] = [address, type = type_of(tensor), view = view] {
          return tensor_at(address, type, view);
        };
      }
    }
  }
  insist(arguments.size() == numbers.size(), "cuDNN is given an address that it has no use for");
  return arguments;
}

// cuDNN's note on an engine, if it rounds f32 to TF32.
bool uses_tensor_cores(void* configuration) {
  void* engine = nullptr;
  int64_t count = 0;
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);
  REAL(cudnnBackendGetAttribute)
  (configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
   static_cast<void*>(&engine));
  REAL(cudnnBackendGetAttribute)
  (engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.size(), &count,
   notes.data());
  REAL(cudnnBackendDestroyDescriptor)(engine);
  return std::count(notes.begin(), notes.begin() + count, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
}

}  // namespace
}  // namespace ferrule::stand_in

using namespace ferrule::stand_in;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

size_t cudnnGetVersion() { return REAL(cudnnGetVersion)(); }
const char* cudnnGetErrorString(cudnnStatus_t status) { return REAL(cudnnGetErrorString)(status); }
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const Call call(__func__);
  *handle = reinterpret_cast<cudnnHandle_t>(&handles_stream);
  return call.is_refused() ? CUDNN_STATUS_NOT_INITIALIZED : CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnSetStream(cudnnHandle_t /*handle*/, cudaStream_t stream) {
  const Call call(__func__);
  return handles_stream = stream, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, void** descriptor) {
  const Call call(__func__);
  const cudnnStatus_t status = REAL(cudnnBackendCreateDescriptor)(type, descriptor);
  return records[*descriptor] = std::make_shared<Record>(Record{type}), status;
}
cudnnStatus_t cudnnBackendDestroyDescriptor(void* descriptor) {
  const Call call(__func__, false);
  return records.erase(descriptor), REAL(cudnnBackendDestroyDescriptor)(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(void* descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  const Call call(__func__);
  if (type == CUDNN_TYPE_HANDLE) return CUDNN_STATUS_SUCCESS;
  Record& record = *records.at(descriptor);
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE ||
                       type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  const size_t size = is_wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
  for (int64_t i = 0; i < count; ++i) {
    int64_t word = 0;
    std::memcpy(&word, static_cast<const char*>(values) + i * size, size);
    record.words[name].push_back(word);
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      record.parts[name].push_back(records.at(std::bit_cast<void*>(word)));
    }
  }
  insist(
      REAL(cudnnBackendSetAttribute)(descriptor, name, type, count, values) == CUDNN_STATUS_SUCCESS,
      "cuDNN refuses an attribute");
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(void* descriptor) {
  const Call call(__func__);
  static void* const device = described_h100();
  const cudnnBackendDescriptorType_t type = records.at(descriptor)->type;
  const bool is_plan = type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
  if (is_plan || type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    REAL(cudnnBackendSetAttribute)
    (descriptor, is_plan ? CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP : CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
     CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<const void*>(&device));
  }
  return REAL(cudnnBackendFinalize)(descriptor);
}

cudnnStatus_t cudnnBackendGetAttribute(void* const descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t wanted,
                                       int64_t* count, void* values) {
  const Call call(__func__);
  for (int64_t i = 0; name == CUDNN_ATTR_ENGINEHEUR_RESULTS && i < wanted; ++i) {
    records.at(static_cast<void**>(values)[i])->parts = records.at(descriptor)->parts;
  }
  return REAL(cudnnBackendGetAttribute)(descriptor, name, type, wanted, count, values);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t /*handle*/, void* plan, void* pack) {
  const Call call(__func__);
  if (call.is_refused()) return CUDNN_STATUS_EXECUTION_FAILED;
  const Record& built = *records.at(plan);
  const Operations operations = built.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                                    .part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)
                                    .parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const bool may_round =
      uses_tensor_cores(std::bit_cast<void*>(built.word(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)));
  int64_t scratch_bytes = 0, count = 0;
  REAL(cudnnBackendGetAttribute)
  (plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count, &scratch_bytes);
  const int64_t scratch = records.at(pack)->word(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  enqueue(handles_stream, [=, finders = find_arguments(operations, *records.at(pack))] {
    check_scratch(std::bit_cast<void*>(scratch), scratch_bytes);
    std::map<int64_t, ferrule::Tensor> arguments;
    for (const auto& [number, find] : finders) arguments[number] = find();
    insist(!may_round || arguments.begin()->second.get_element_type() == ferrule::element::f16,
           "an engine would round f32 to TF32");
    if (Call("kernels", false).is_refused()) return;
    Evaluation evaluation(std::move(arguments));
    for (const auto& operation : operations) evaluation.run(*operation);
  });
  return CUDNN_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// What else the real cuDNN looks for in libcuda before it compiles an engine. It loads the result,
// and never launches it.
#define FOR_CUDNN(name, body)                               \
  extern "C" int for_cudnn_##name(void** first) asm(#name); \
  int for_cudnn_##name([[maybe_unused]] void** first) { return body; }
#define GIVES_HANDLE (*first = static_cast<void*>(&handles_stream), CUDA_SUCCESS)
FOR_CUDNN(cuLibraryLoadData, GIVES_HANDLE)
FOR_CUDNN(cuLibraryGetKernel, GIVES_HANDLE)
FOR_CUDNN(cuKernelGetFunction, GIVES_HANDLE)
FOR_CUDNN(cuLibraryUnload, CUDA_SUCCESS)
FOR_CUDNN(cuKernelSetAttribute, CUDA_SUCCESS)
FOR_CUDNN(cuKernelGetAttribute, CUDA_SUCCESS)
FOR_CUDNN(cuOccupancyMaxPotentialClusterSize, CUDA_SUCCESS)
FOR_CUDNN(cuCtxGetLimit, CUDA_SUCCESS)
FOR_CUDNN(cuCtxPushCurrent, CUDA_SUCCESS)
FOR_CUDNN(cuCtxPopCurrent, CUDA_SUCCESS)
FOR_CUDNN(cuGetErrorName, CUDA_ERROR_NOT_SUPPORTED)
FOR_CUDNN(cuStreamGetCtx, CUDA_ERROR_NOT_SUPPORTED)
FOR_CUDNN(cuLibraryLoadFromFile, CUDA_ERROR_NOT_SUPPORTED)
FOR_CUDNN(cuLaunchCooperativeKernel, CUDA_ERROR_NOT_SUPPORTED)
FOR_CUDNN(cuTensorMapEncodeIm2col, CUDA_ERROR_NOT_SUPPORTED)
FOR_CUDNN(cuTensorMapEncodeTiled, CUDA_ERROR_NOT_SUPPORTED)
FOR_CUDNN(cuLaunchKernelEx, CUDA_ERROR_NOT_SUPPORTED)
FOR_CUDNN(cuLinkCreate, CUDA_ERROR_NOT_SUPPORTED)
FOR_CUDNN(cuLinkAddData, CUDA_ERROR_NOT_SUPPORTED)
FOR_CUDNN(cuLinkComplete, CUDA_ERROR_NOT_SUPPORTED)
FOR_CUDNN(cuLinkDestroy, CUDA_ERROR_NOT_SUPPORTED)
