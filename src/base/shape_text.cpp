#include "ferrule/shape_text.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/view.hpp"

namespace ferrule {
namespace {

// Removes the text up to the separator, and the separator.
std::string_view take_piece(std::string_view& text, char separator) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(piece.size() + 1, text.size()));
  return piece;
}

int64_t parse_length(std::string_view text) {
  text = trim(text);
  int64_t length = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), length);
  require(error == std::errc() && stop == text.end() && length >= 0, "'{}' is not a length", text);
  return length;
}

Dimension parse_dimension(std::string_view text) {
  if (text == "?" || text == "-1") return Dimension();
  const size_t dots = text.find("..");
  if (dots == std::string_view::npos) return parse_length(text);
  const std::string_view least = trim(text.substr(0, dots));
  const std::string_view most = text.substr(dots + 2);
  return {least.empty() ? 0 : parse_length(least),
          most.empty() ? Dimension::kUnbounded : parse_length(most)};
}

// Other spaces stay, or "1 3" would be 13.
std::string without_padding(std::string_view list) {
  std::vector<std::string> items;
  for (list = trim(list); !list.empty();) items.emplace_back(trim(take_piece(list, ',')));
  return join(items, ",");
}

}  // namespace

std::vector<Bracket> parse_brackets(std::string_view text) {
  std::vector<Bracket> brackets;
  std::string name;
  text = trim(text);
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view piece = take_piece(rest, ']');
    const size_t open = piece.rfind('[');
    require(open != std::string_view::npos && text.ends_with(']'),
            "it must be NAME[...],NAME[...] or [...]");
    const size_t start = piece.find_first_not_of(", \t\r\n");
    if (start < open) name = trim(piece.substr(start, open - start));
    brackets.push_back({name, without_padding(piece.substr(open + 1))});
  }
  return brackets;
}

PartialShape parse_shape(std::string_view inside) {
  std::vector<Dimension> dimensions;
  for (inside = trim(inside); !inside.empty();) {
    require(dimensions.size() < kMaxRank, "its rank is past the limit of {}", kMaxRank);
    dimensions.push_back(parse_dimension(trim(take_piece(inside, ','))));
  }
  return dimensions;
}

}  // namespace ferrule
