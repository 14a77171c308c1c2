#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kLinearAttentionOperators{};

}  // namespace ferrule::onnx
