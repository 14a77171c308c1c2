#include "formats/onnx/catalog.hpp"

namespace ferrule::onnx {

extern const Family kActivationOperators, kAttentionOperators, kBitPackingOperators,
    kBlockQuantizedOperators, kContribAttentionOperators, kContribFusionOperators,
    kConvertingOperators, kDetectionOperators, kEinsumOperators, kElementwiseOperators,
    kGeneratingOperators, kIndexingOperators, kLinearAttentionOperators, kLinearModelOperators,
    kLossOperators, kMatrixOperators, kNormalizingOperators, kPreprocessingOperators,
    kQuantizedLayerOperators, kQuantizingOperators, kRecurrentOperators, kReducingOperators,
    kResizingOperators, kSamplingOperators, kScanningOperators, kShapeOperators, kSignalOperators,
    kSortingOperators, kSupportVectorOperators, kTextOperators, kTransformerOperators,
    kTreeModelOperators, kWindowOperators;

const std::unordered_map<std::string_view, Lowering>& catalog() {
  // Never destroyed, so that it needs no place in the order of exit.
  static const auto& lowerings = *[] {
    auto* all = new std::unordered_map<std::string_view, Lowering>();
    for (const Family family : {kActivationOperators,
                                kAttentionOperators,
                                kBitPackingOperators,
                                kBlockQuantizedOperators,
                                kContribAttentionOperators,
                                kContribFusionOperators,
                                kConvertingOperators,
                                kDetectionOperators,
                                kEinsumOperators,
                                kElementwiseOperators,
                                kGeneratingOperators,
                                kIndexingOperators,
                                kLinearAttentionOperators,
                                kLinearModelOperators,
                                kLossOperators,
                                kMatrixOperators,
                                kNormalizingOperators,
                                kPreprocessingOperators,
                                kQuantizedLayerOperators,
                                kQuantizingOperators,
                                kRecurrentOperators,
                                kReducingOperators,
                                kResizingOperators,
                                kSamplingOperators,
                                kScanningOperators,
                                kShapeOperators,
                                kSignalOperators,
                                kSortingOperators,
                                kSupportVectorOperators,
                                kTextOperators,
                                kTransformerOperators,
                                kTreeModelOperators,
                                kWindowOperators}) {
      for (const Lowering& lowering : family) all->emplace(lowering.op_type, lowering);
    }
    return all;
  }();
  return lowerings;
}

}  // namespace ferrule::onnx
