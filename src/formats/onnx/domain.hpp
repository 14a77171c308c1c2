#pragma once

#include <string_view>

namespace ferrule::onnx {

inline constexpr const char* kStandardDomain = "ai.onnx";

/// Files may spell the standard domain either way.
inline bool is_standard(std::string_view domain) {
  return domain.empty() || domain == kStandardDomain;
}

}  // namespace ferrule::onnx
