#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kSortingOperators{};

}  // namespace ferrule::onnx
