#include "ferrule/any.hpp"

#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.hpp"

namespace ferrule {

bool Any::to_bool() const {
  const std::string text = to_string();
  const auto is_text = [&](const char* word) { return strcasecmp(word, text.c_str()) == 0; };
  if (std::ranges::any_of(std::array{"YES", "TRUE", "ON", "1"}, is_text)) return true;
  require(std::ranges::any_of(std::array{"NO", "FALSE", "OFF", "0"}, is_text),
          "expected YES or NO, found '{}'", text);
  return false;
}

int64_t Any::to_integer() const {
  const std::string text = to_string();
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(error == std::errc() && end == text.data() + text.size(),
          "expected a whole number, found '{}'", text);
  return number;
}

std::string Any::to_string() const {
  if (const auto* flag = std::get_if<bool>(&value_)) return *flag ? "YES" : "NO";
  if (const auto* number = std::get_if<int64_t>(&value_)) return std::to_string(*number);
  if (const auto* text = std::get_if<std::string>(&value_)) return *text;
  return join(to_list(), ",");
}

std::vector<std::string> Any::to_list() const {
  const auto* list = std::get_if<std::vector<std::string>>(&value_);
  if (list == nullptr) fail("expected a list, found '{}'", to_string());
  return *list;
}

}  // namespace ferrule
