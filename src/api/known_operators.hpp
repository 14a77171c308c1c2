#pragma once

#include "graph/source.hpp"

namespace ferrule {

/// Throws, with a list of them, if the outputs need operators that Ferrule lacks altogether.
inline void require_known_operators(const ModelSource& source,
                                    const std::vector<std::string>& outputs) {
  const std::vector<std::string> missing = source.missing_operators(outputs);
  require(missing.empty(), "the model needs operators that are not supported: {}", join(missing));
}

}  // namespace ferrule
