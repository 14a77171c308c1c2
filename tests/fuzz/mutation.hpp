#pragma once

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>

// libFuzzer finds the targets' functions by name.
#define FERRULE_FUZZ_HOOK extern "C" [[gnu::visibility("default")]]

namespace ferrule::fuzz {

inline std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

/// Removes what comes before the separator, and that, from `text`.
inline std::string_view take_part(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

/// One that is near `old`, or near a limit of some type.
uint64_t telling_integer(uint64_t old, std::mt19937& random);

/// In one of libFuzzer's own ways.
std::string mutate_bytes(std::string_view bytes);
/// Mostly a number or a quoted word, which leaves XML and JSON well-formed.
std::string mutate_text(std::string_view text, uint32_t seed);

/// Puts the mutant in the place of libFuzzer's input, and returns its size. If it is empty or does
/// not fit, libFuzzer makes one.
size_t hand_over(std::string_view mutant, uint8_t* data, size_t size, size_t capacity);

}  // namespace ferrule::fuzz
