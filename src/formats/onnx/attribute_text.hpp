#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Attributes as OpenVINO's IR writes them. Each returns false if the text is not of the type.
namespace ferrule::onnx {

/// Also "true" and "false".
bool parse_attribute(std::string_view text, int64_t& number);
bool parse_attribute(std::string_view text, float& number);
/// Commas part the items.
bool parse_attribute(std::string_view text, std::vector<int64_t>& list);
bool parse_attribute(std::string_view text, std::vector<float>& list);
bool parse_attribute(std::string_view text, std::vector<std::string>& list);

}  // namespace ferrule::onnx
