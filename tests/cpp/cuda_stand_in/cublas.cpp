// cuBLASLt, on the reference kernels: D = epilogue(alpha op(A) op(B) + beta C), all column-major.
#include <cublasLt.h>

#include <cstring>
#include <map>

#include "graph/encoded_weights.hpp"
#include "ops/formula.hpp"
#include "stand_in.hpp"

namespace ferrule::stand_in {
namespace {

constexpr size_t kProductScratch = 1024;

/// Any of its descriptors.
using Attributes = std::map<int, int64_t>;

Attributes& attributes_of(void* descriptor) { return *static_cast<Attributes*>(descriptor); }

template <class T>
cublasStatus_t create(T** descriptor, Attributes defaults) {
  *descriptor = reinterpret_cast<T*>(new Attributes(std::move(defaults)));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t discard(void* descriptor) {
  delete &attributes_of(descriptor);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t store(void* descriptor, int name, const void* value, size_t size, bool is_wide) {
  insist(size == (is_wide ? 8 : 4), "an attribute of cuBLASLt has another size");
  std::memcpy(&(attributes_of(descriptor)[name] = 0), value, size);
  return CUBLAS_STATUS_SUCCESS;
}

// [batches, rows, columns]
Tensor matrices_at(const void* address, const Attributes& layout) {
  const int64_t rows = layout.at(CUBLASLT_MATRIX_LAYOUT_ROWS);
  insist(layout.at(CUBLASLT_MATRIX_LAYOUT_LD) >= rows, "a matrix's columns overlap");
  return tensor_at(
      address, layout.at(CUBLASLT_MATRIX_LAYOUT_TYPE) == CUDA_R_16F ? element::f16 : element::f32,
      {{layout.at(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT), rows,
        layout.at(CUBLASLT_MATRIX_LAYOUT_COLS)},
       {layout.at(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), 1,
        layout.at(CUBLASLT_MATRIX_LAYOUT_LD)}});
}

void multiply(const Attributes& operation, float alpha, const Tensor& a, const Tensor& b,
              float beta, const Tensor& c, const Tensor& d) {
  insist(a.get_element_type() == b.get_element_type() &&
             c.get_element_type() == d.get_element_type() &&
             (a.get_element_type() == element::f16 || d.get_element_type() == element::f32),
         "cuBLASLt lacks these types");
  Graph graph;
  const auto read = [&](const Tensor& tensor, int64_t transform = CUBLAS_OP_N) {
    const Value value = graph.add_constant(convert(tensor, element::f32));
    return transform == CUBLAS_OP_T ? transpose(value, {0, 2, 1}) : value;
  };
  Value sums = matmul(read(a, operation.at(CUBLASLT_MATMUL_DESC_TRANSA)),
                      read(b, operation.at(CUBLASLT_MATMUL_DESC_TRANSB))) *
               alpha;
  if (beta != 0) sums = sums + read(c) * beta;
  const int64_t epilogue = operation.at(CUBLASLT_MATMUL_DESC_EPILOGUE);
  if ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) {
    const auto* bias = std::bit_cast<const void*>(operation.at(CUBLASLT_MATMUL_DESC_BIAS_POINTER));
    sums = sums + read(tensor_at(bias, d.get_element_type(), View::dense({d.get_shape()[1], 1})));
  }
  if ((epilogue & CUBLASLT_EPILOGUE_RELU) != 0) sums = apply(ops::kRelu, sums);
  if ((epilogue & CUBLASLT_EPILOGUE_GELU) != 0) sums = apply(ops::Unary::Kind::gelu_tanh, sums);
  convert(compute(sums), d.get_element_type()).copy_to(d);
}

}  // namespace
}  // namespace ferrule::stand_in

using namespace ferrule::stand_in;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

size_t cublasLtGetVersion() { return 120900; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const Call call(__func__);
  return call.is_refused() ? CUBLAS_STATUS_NOT_INITIALIZED : create(handle, {});
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return create(layout, {{CUBLASLT_MATRIX_LAYOUT_TYPE, type},
                         {CUBLASLT_MATRIX_LAYOUT_ROWS, rows},
                         {CUBLASLT_MATRIX_LAYOUT_COLS, columns},
                         {CUBLASLT_MATRIX_LAYOUT_LD, leading}});
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t size) {
  return store(layout, name, value, size, name != CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return discard(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t arithmetic, cudaDataType_t scale) {
  insist(arithmetic == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F, "a product is not in true f32");
  return create(operation, {});
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t size) {
  return store(operation, name, value, size, name == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return discard(operation);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* wishes) {
  return create(wishes, {});
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t wishes,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t size) {
  return store(wishes, name, value, size, name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t wishes) {
  return discard(wishes);
}

// Where it may offer two algorithms, the first is one that fails when it is run.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t /*wishes*/, int wanted, cublasLtMatmulHeuristicResult_t choices[],
    int* found) {
  const Call call(__func__);
  if (call.is_refused()) return CUBLAS_STATUS_NOT_SUPPORTED;
  *found = std::min(wanted, 2);
  for (int i = 0; i < *found; ++i) choices[i] = {{{i + 1 == *found}}, kProductScratch};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* scratch,
                              size_t scratch_bytes, cudaStream_t stream) {
  const Call call(__func__);
  if (algorithm->data[0] == 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  insist(scratch_bytes >= kProductScratch, "a product has too little scratch memory");
  enqueue(stream,
          [=, operation = attributes_of(operation),
           layouts = std::array{attributes_of(a_layout), attributes_of(b_layout),
                                attributes_of(c_layout), attributes_of(d_layout)},
           alpha = *static_cast<const float*>(alpha), beta = *static_cast<const float*>(beta)] {
            check_scratch(scratch, scratch_bytes);
            if (Call("kernels", false).is_refused()) return;
            multiply(operation, alpha, matrices_at(a, layouts[0]), matrices_at(b, layouts[1]), beta,
                     matrices_at(c, layouts[2]), matrices_at(d, layouts[3]));
          });
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
