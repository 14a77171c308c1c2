// cuBLASLt's matrices are column-major, so to it ours are their transposes. It is asked for the
// result's transpose: its A is our right side, and its B our left.
#include <cublasLt.h>

#include "base/error.hpp"
#include "devices/gpu/cuda/solver.hpp"
#include "ferrule/device_failure.hpp"

namespace ferrule::gpu::cuda {
namespace {

struct CublasApi {
  SharedLibrary library = open_toolkit_library("cublasLt");

  FERRULE_FIND(cublasLtGetVersion);
  FERRULE_FIND(cublasLtCreate);
  FERRULE_FIND(cublasLtMatrixLayoutCreate);
  FERRULE_FIND(cublasLtMatrixLayoutSetAttribute);
  FERRULE_FIND(cublasLtMatrixLayoutDestroy);
  FERRULE_FIND(cublasLtMatmulDescCreate);
  FERRULE_FIND(cublasLtMatmulDescSetAttribute);
  FERRULE_FIND(cublasLtMatmulDescDestroy);
  FERRULE_FIND(cublasLtMatmulPreferenceCreate);
  FERRULE_FIND(cublasLtMatmulPreferenceSetAttribute);
  FERRULE_FIND(cublasLtMatmulPreferenceDestroy);
  FERRULE_FIND(cublasLtMatmulAlgoGetHeuristic);
  FERRULE_FIND(cublasLtMatmul);
};

const CublasApi& cublas() {
  static const CublasApi loaded;
  return loaded;
}

void check_cublas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw DeviceFailure(fmt::format("cuBLASLt failed with error {}", static_cast<int>(status)));
}

template <class T, class... Parameters>
std::shared_ptr<T> create(cublasStatus_t (*destroy)(T*), cublasStatus_t (*make)(T**, Parameters...),
                          std::type_identity_t<Parameters>... arguments) {
  T* object = nullptr;
  check_cublas(make(&object, arguments...));
  return {object, destroy};
}

/// `T` is the type that the header gives for the attribute.
template <class T>
void set(auto setter, const auto& object, auto attribute, std::type_identity_t<T> value) {
  check_cublas(setter(object.get(), attribute, static_cast<const void*>(&value), sizeof(T)));
}

struct Matrix {
  /// What turns it, as cuBLASLt finds it in memory, into the transpose of ours.
  cublasOperation_t operation;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> layout;

  explicit Matrix(const Problem::Array& array) {
    const CublasApi& lt = cublas();
    const auto& [shape, strides, offset] = array.view;
    const bool is_row_major = strides[2] == 1 && strides[1] >= shape[2];
    const int inner = is_row_major ? 2 : 1, outer = is_row_major ? 1 : 2;
    operation = is_row_major ? CUBLAS_OP_N : CUBLAS_OP_T;
    layout = create(lt.cublasLtMatrixLayoutDestroy, lt.cublasLtMatrixLayoutCreate,
                    array.type == element::f16 ? CUDA_R_16F : CUDA_R_32F, shape[inner],
                    shape[outer], strides[outer]);
    const auto setter = lt.cublasLtMatrixLayoutSetAttribute;
    set<int32_t>(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, shape[0]);
    set<int64_t>(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, strides[0]);
  }
};

cublasLtEpilogue_t epilogue_for(const Problem::Ending& ending) {
  using enum Problem::Ending::Activation;
  const bool is_biased = ending.has_bias;
  switch (ending.activation) {
    case relu: return is_biased ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case gelu_tanh: return is_biased ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    default: return is_biased ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

class Multiplication final : public LibraryCommand {
 public:
  // CUBLAS_COMPUTE_32F allows neither TF32 nor sums in f16.
  Multiplication(cublasLtHandle_t handle, const Problem& problem)
      : handle_(handle),
        ending_(problem.ending),
        a_(problem.inputs[1]),
        b_(problem.inputs[0]),
        d_(problem.result),
        operation_(create(cublas().cublasLtMatmulDescDestroy, cublas().cublasLtMatmulDescCreate,
                          CUBLAS_COMPUTE_32F, CUDA_R_32F)) {
    const auto setter = cublas().cublasLtMatmulDescSetAttribute;
    set<int32_t>(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSA, a_.operation);
    set<int32_t>(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSB, b_.operation);
    set<uint32_t>(setter, operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_for(ending_));
  }

  std::vector<Routine> with_best_algorithms(size_t count) const {
    const CublasApi& lt = cublas();
    const auto wishes =
        create(lt.cublasLtMatmulPreferenceDestroy, lt.cublasLtMatmulPreferenceCreate);
    const auto setter = lt.cublasLtMatmulPreferenceSetAttribute;
    set<uint64_t>(setter, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostScratchBytes);
    // The other schemes would round the parts of a split sum to the result's type.
    set<uint32_t>(setter, wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    for (const auto alignment :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      set<uint32_t>(setter, wishes, alignment, kRoutineAlignment);
    }
    // The heuristic goes by this address's alignment, and does not follow it.
    if (ending_.has_bias) point_to_bias(std::bit_cast<DevicePointer>(kRoutineAlignment));

    std::vector<cublasLtMatmulHeuristicResult_t> choices(count);
    int found = 0;
    check_cublas(lt.cublasLtMatmulAlgoGetHeuristic(
        handle_, operation_.get(), a_.layout.get(), b_.layout.get(), d_.layout.get(),
        d_.layout.get(), wishes.get(), static_cast<int>(count), choices.data(), &found));
    std::vector<Routine> routines;
    for (const auto& choice : std::span(choices).first(found)) {
      if (choice.state != CUBLAS_STATUS_SUCCESS) continue;
      const auto chosen = std::make_shared<Multiplication>(*this);
      chosen->choice_ = choice;
      routines.push_back({"cublas_product", chosen, with_slack(choice.workspaceSize)});
    }
    return routines;
  }

  void issue(CUstream stream, const Launch& /*launch*/,
             std::span<const DevicePointer> pointers) const override {
    if (ending_.has_bias) point_to_bias(pointers[2]);
    DevicePointer result = pointers[pointers.size() - 2];
    DevicePointer addend = ending_.has_residual ? pointers[pointers.size() - 3] : result;
    const float alpha = 1, beta = ending_.has_residual ? 1 : 0;
    check_cublas(cublas().cublasLtMatmul(
        handle_, operation_.get(), &alpha, pointers[1], a_.layout.get(), pointers[0],
        b_.layout.get(), &beta, addend, d_.layout.get(), result, d_.layout.get(), &choice_.algo,
        scratch_among(pointers), choice_.workspaceSize, stream));
  }

 private:
  void point_to_bias(DevicePointer bias) const {
    set<const void*>(cublas().cublasLtMatmulDescSetAttribute, operation_,
                     CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }

  cublasLtHandle_t handle_;
  Problem::Ending ending_;
  Matrix a_, b_, d_;
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

class Cublas final : public Solver {
 public:
  Cublas() { check_cublas(cublas().cublasLtCreate(&handle_)); }

  std::string describe() const override {
    const size_t version = cublas().cublasLtGetVersion();
    return fmt::format("cuBLASLt {}.{}", version / 10000, version / 100 % 100);
  }
  std::vector<Routine> propose(const Problem& problem, size_t count) override {
    return Multiplication(handle_, problem).with_best_algorithms(count);
  }

 private:
  cublasLtHandle_t handle_ = nullptr;
};

}  // namespace

std::unique_ptr<Solver> open_cublas() { return std::make_unique<Cublas>(); }

}  // namespace ferrule::gpu::cuda
