#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kContribAttentionOperators{};

}  // namespace ferrule::onnx
