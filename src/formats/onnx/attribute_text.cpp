#include "formats/onnx/attribute_text.hpp"

#include <algorithm>
#include <charconv>

#include "base/text.hpp"

namespace ferrule::onnx {
namespace {

bool parse_whole_text(std::string_view text, auto& number) {
  text = trim(text);
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

template <class T>
bool parse_items(std::string_view text, std::vector<T>& list) {
  std::vector<std::string> items;
  parse_attribute(text, items);
  return std::ranges::all_of(
      items, [&](const std::string& item) { return parse_attribute(item, list.emplace_back()); });
}

}  // namespace

bool parse_attribute(std::string_view text, int64_t& number) {
  const std::string word = to_upper(text);
  number = word == "TRUE" ? 1 : 0;
  return word == "TRUE" || word == "FALSE" || parse_whole_text(text, number);
}

// The limits of f64 are common, and become infinities.
bool parse_attribute(std::string_view text, float& number) {
  double wide = 0;
  if (!parse_whole_text(text, wide)) return false;
  number = static_cast<float>(wide);
  return true;
}

bool parse_attribute(std::string_view text, std::vector<int64_t>& list) {
  return parse_items(text, list);
}

bool parse_attribute(std::string_view text, std::vector<float>& list) {
  return parse_items(text, list);
}

bool parse_attribute(std::string_view text, std::vector<std::string>& list) {
  for (text = trim(text); !text.empty();) {
    const std::string_view item = text.substr(0, text.find(','));
    list.emplace_back(trim(item));
    text.remove_prefix(std::min(item.size() + 1, text.size()));
  }
  return true;
}

}  // namespace ferrule::onnx
