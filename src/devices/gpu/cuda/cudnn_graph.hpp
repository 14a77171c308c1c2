#pragma once

#include <cudnn_graph.h>

#include "devices/gpu/cuda/solver.hpp"

// cuDNN's graph interface, in which everything is a descriptor with attributes.
namespace ferrule::gpu::cuda {

struct CudnnApi {
  SharedLibrary library{"libcudnn.so.9"};

  FERRULE_FIND(cudnnGetVersion);
  FERRULE_FIND(cudnnGetErrorString);
  FERRULE_FIND(cudnnCreate);
  FERRULE_FIND(cudnnSetStream);
  FERRULE_FIND(cudnnBackendCreateDescriptor);
  FERRULE_FIND(cudnnBackendDestroyDescriptor);
  FERRULE_FIND(cudnnBackendSetAttribute);
  FERRULE_FIND(cudnnBackendGetAttribute);
  FERRULE_FIND(cudnnBackendFinalize);
  FERRULE_FIND(cudnnBackendExecute);
};

/// Loads it on the first call.
const CudnnApi& cudnn();
void check_cudnn(cudnnStatus_t status);

/// A shared handle. It keeps alive the descriptors that it has been given, or has come from.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);
  cudnnBackendDescriptor_t handle() const { return state_->handle; }

  template <class T>
  Descriptor& set(Name name, const T& value) {
    if constexpr (requires { value.data(); }) {
      return set(name, type_of(std::ranges::range_value_t<T>()), std::ssize(value),
                 static_cast<const void*>(value.data()));
    } else {
      return set(name, type_of(value), 1, static_cast<const void*>(&value));
    }
  }
  Descriptor& set(Name name, const std::vector<Descriptor>& parts);
  Descriptor& set(Name name, const Descriptor& part) { return set(name, std::vector{part}); }
  Descriptor& finalize();

  /// Up to `most` values of a finalized descriptor's attribute.
  template <class T>
  std::vector<T> get(Name name, int64_t most) const {
    std::vector<T> values(most);
    values.resize(get(name, type_of(T()), most, values.data()));
    return values;
  }
  std::vector<Descriptor> parts(Name name, cudnnBackendDescriptorType_t type, int64_t most) const;
  int64_t count_parts(Name name) const;

 private:
  struct State {
    cudnnBackendDescriptor_t handle = nullptr;
    std::vector<Descriptor> needed;
    ~State();
  };

  static auto type_of(bool /*value*/) { return CUDNN_TYPE_BOOLEAN; }
  static auto type_of(int64_t /*value*/) { return CUDNN_TYPE_INT64; }
  static auto type_of(float /*value*/) { return CUDNN_TYPE_FLOAT; }
  static auto type_of(double /*value*/) { return CUDNN_TYPE_DOUBLE; }
  static auto type_of(void* /*value*/) { return CUDNN_TYPE_VOID_PTR; }
  static auto type_of(cudnnHandle_t /*value*/) { return CUDNN_TYPE_HANDLE; }
  static auto type_of(cudnnDataType_t /*value*/) { return CUDNN_TYPE_DATA_TYPE; }
  static auto type_of(cudnnConvolutionMode_t /*value*/) { return CUDNN_TYPE_CONVOLUTION_MODE; }
  static auto type_of(cudnnPointwiseMode_t /*value*/) { return CUDNN_TYPE_POINTWISE_MODE; }
  static auto type_of(cudnnReduceTensorOp_t /*value*/) {
    return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE;
  }
  static auto type_of(cudnnBackendHeurMode_t /*value*/) { return CUDNN_TYPE_HEUR_MODE; }
  static auto type_of(cudnnBackendNumericalNote_t /*value*/) { return CUDNN_TYPE_NUMERICAL_NOTE; }
  static auto type_of(cudnnBackendBehaviorNote_t /*value*/) { return CUDNN_TYPE_BEHAVIOR_NOTE; }

  Descriptor& set(Name name, cudnnBackendAttributeType_t type, int64_t count, const void* values);
  /// Returns how many it has written.
  int64_t get(Name name, cudnnBackendAttributeType_t type, int64_t most, void* values) const;

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// Operations that cuDNN is to run as one, joined by their tensors. Each writes to the tensor that
/// it is given last, and returns that. All compute in f32.
class OperationGraph {
 public:
  /// The tensor at one of a routine's pointers. Its number is its place among those.
  static Descriptor argument(int64_t place, const Problem::Array& array);
  /// One float of the host's, which counts as an argument.
  static Descriptor scalar(int64_t place, size_t rank);
  /// A tensor that need never be in memory.
  Descriptor intermediate(const View& view, element::Type type = element::f32);

  Descriptor convolve(const Problem::Convolution& convolution, const Descriptor& image,
                      const Descriptor& filters, Descriptor result);
  Descriptor multiply(const Descriptor& left, const Descriptor& right, Descriptor result);
  /// Of one or two operands.
  Descriptor map(cudnnPointwiseMode_t mode, const std::vector<Descriptor>& operands,
                 Descriptor result);
  /// Along the axes on which the result has a length of 1.
  Descriptor reduce(cudnnReduceTensorOp_t kind, const Descriptor& operand, Descriptor result);

  Descriptor finalize(cudnnHandle_t handle) const;

 private:
  std::vector<Descriptor> operations_;
  int64_t next_number_ = 100;  // past any argument's
};

}  // namespace ferrule::gpu::cuda
