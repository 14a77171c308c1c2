#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kAttentionOperators{};

}  // namespace ferrule::onnx
