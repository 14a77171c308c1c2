#pragma once

#include "ferrule/tensor.hpp"

namespace ferrule {

/// True for a cache that a request has grown in place, or a view of one. It shares its elements
/// with the results before and after it, so it must not be written to. No inference changes it.
FERRULE_API bool is_growing_cache(const Tensor& tensor);

}  // namespace ferrule
