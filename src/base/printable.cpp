#include "ferrule/printable.hpp"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstdint>

namespace ferrule {
namespace {

/// Of the UTF-8 character at the start, or 0 if there is none.
size_t character_size(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const size_t size = std::countl_one(lead);
  if (size == 0) return 1;
  if (size == 1 || size > 4 || size > text.size()) return 0;
  uint32_t code = lead & (0x7F >> size);
  for (const char next : text.substr(1, size - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  constexpr std::array<uint32_t, 3> least_by_size{0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= least_by_size[size - 2] && code <= 0x10FFFF && !is_surrogate ? size : 0;
}

// fmt knows which characters can be seen. It spells U+0085 as it does the byte 0x85, though.
std::string spell_character(std::string_view character) {
  const std::string literal = fmt::format("{:?}", character);
  std::string spelling = literal.substr(1, literal.size() - 2);
  if (character.size() > 1 && spelling.starts_with("\\x")) spelling.replace(0, 2, "\\u00");
  return spelling;
}

std::string spell_text(std::string_view text, bool doubles_backslashes) {
  std::string result;
  while (!text.empty()) {
    const char first = text.front();
    const size_t size = character_size(text);
    if (first >= ' ' && first <= '~') {
      result.append(first == '\\' && doubles_backslashes ? 2 : 1, first);
    } else if (size == 0) {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(first));
    } else {
      result += spell_character(text.substr(0, size));
    }
    text.remove_prefix(size == 0 ? 1 : size);
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) { return spell_text(text, false); }

std::string escaped(std::string_view text) { return spell_text(text, true); }

std::string as_utf8(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    const size_t size = character_size(rest);
    if (size == 0) return escaped(text);
    rest.remove_prefix(size);
  }
  return std::string(text);
}

}  // namespace ferrule
