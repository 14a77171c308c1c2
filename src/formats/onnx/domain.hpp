#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace ferrule::onnx {

inline constexpr const char* kStandardDomain = "ai.onnx";
/// The standard operators as of one opset, for nodes that are added to a model of any other.
inline constexpr const char* kPinnedDomain = "ferrule.onnx19";
inline constexpr int64_t kPinnedOpset = 19;

/// Files may leave the standard domain empty.
inline bool is_standard(std::string_view domain) {
  return domain.empty() || domain == kStandardDomain || domain == kPinnedDomain;
}

/// A layer of OpenVINO's IR is a node whose domain is its version, such as "opset8". This is that
/// number, unless the version is another kind, or so new that a meaning could have changed unseen.
inline std::optional<int64_t> layer_opset(std::string_view domain) {
  constexpr std::string_view prefix = "opset";
  constexpr int64_t newest = 17;
  if (!domain.starts_with(prefix)) return std::nullopt;
  int64_t number = 0;
  const char* end = std::from_chars(domain.begin() + prefix.size(), domain.end(), number).ptr;
  if (end != domain.end() || number < 1 || number > newest) return std::nullopt;
  return number;
}

}  // namespace ferrule::onnx
