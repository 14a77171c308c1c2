#include "ferrule/any.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ferrule {
namespace {

// At the commas that are outside all braces.
std::vector<std::string_view> split_entries(std::string_view text) {
  std::vector<std::string_view> entries;
  int64_t depth = 0;
  size_t start = 0;
  for (size_t i = 0; i < text.size() && depth >= 0; ++i) {
    depth += text[i] == '{' ? 1 : text[i] == '}' ? -1 : 0;
    if (text[i] != ',' || depth != 0) continue;
    entries.push_back(text.substr(start, i - start));
    start = i + 1;
  }
  require(depth == 0, "the braces in '{{{}}}' do not match", text);
  if (!trim(text.substr(start)).empty()) entries.push_back(text.substr(start));
  return entries;
}

}  // namespace

bool Any::operator==(const Any& other) const { return value_ == other.value_; }

size_t Any::index_among(std::span<const std::string_view> words) const {
  const std::string text = to_string();
  const auto found = std::ranges::find(words, to_upper(trim(text)), to_upper);
  if (found != words.end()) return found - words.begin();
  fail("expected one of {}, but found '{}'",
       join(std::vector<std::string>(words.begin(), words.end())), text);
}

bool Any::to_bool() const {
  constexpr auto words =
      std::to_array<std::string_view>({"YES", "NO", "TRUE", "FALSE", "ON", "OFF", "1", "0"});
  return index_among(words) % 2 == 0;
}

int64_t Any::to_integer() const {
  const std::string text(trim(to_string()));
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(error == std::errc() && end == text.data() + text.size(),
          "expected a whole number, but found '{}'", text);
  return number;
}

std::string Any::to_string() const {
  if (const auto* flag = std::get_if<bool>(&value_)) return *flag ? "YES" : "NO";
  if (const auto* number = std::get_if<int64_t>(&value_)) return std::to_string(*number);
  if (const auto* text = std::get_if<std::string>(&value_)) return *text;
  if (const auto* list = std::get_if<std::vector<std::string>>(&value_)) return join(*list, ",");
  std::vector<std::string> entries;
  for (const auto& [key, value] : std::get<AnyMap>(value_))
    entries.push_back(key + ":" + value.to_string());
  return "{" + join(entries, ",") + "}";
}

std::vector<std::string> Any::to_list() const {
  if (const auto* list = std::get_if<std::vector<std::string>>(&value_)) return *list;
  fail("expected a list, but found '{}'", to_string());
}

AnyMap Any::to_map() const {
  if (const auto* map = std::get_if<AnyMap>(&value_)) return *map;
  const std::string text(trim(to_string()));
  require(text.starts_with('{') && text.ends_with('}'),
          "expected a map such as {{KEY:VALUE}}, but found '{}'", text);
  constexpr std::string_view padding = " \t\r\n\"'";
  AnyMap map;
  for (const std::string_view entry :
       split_entries(std::string_view(text).substr(1, text.size() - 2))) {
    const size_t colon = entry.find(':');
    require(colon != std::string_view::npos, "expected KEY:VALUE, but found '{}'", entry);
    const std::string key(trim(entry.substr(0, colon), padding));
    require(map.emplace(key, std::string(trim(entry.substr(colon + 1), padding))).second,
            "'{}' is given twice", key);
  }
  return map;
}

std::vector<PropertyName> Any::to_property_names() const {
  std::vector<PropertyName> names;
  for (const auto& [key, access] : to_map()) names.emplace_back(key, access == Any("RW"));
  return names;
}

}  // namespace ferrule
