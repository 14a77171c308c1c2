#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Changes to an ONNX file that leave it readable, so that they reach the code behind the reader.
// Both give nothing for bytes that are no message.
namespace ferrule::fuzz {

std::string mutate_onnx(std::string_view file, uint32_t seed);
/// One model, in which the second's first input is the first's first output.
std::string chain_onnx(std::string_view first, std::string_view second, uint32_t seed);

}  // namespace ferrule::fuzz
