#include "text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace ferrule::cli {

std::string shortened(std::string_view text, size_t most_bytes) {
  if (text.size() <= most_bytes) return std::string(text);
  const auto start_of_character = [&](size_t position) {
    const size_t least = position - 3;
    while (position > least && (text[position] & 0xC0) == 0x80) --position;
    return position;
  };
  return fmt::format("{}...{}", text.substr(0, start_of_character(most_bytes / 2)),
                     text.substr(start_of_character(text.size() - most_bytes / 2)));
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  for (size_t start = 0; start < text.size(); start += pieces.back().size() + 1) {
    pieces.emplace_back(text.substr(start, text.find(separator, start) - start));
  }
  return pieces;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  return fmt::to_string(fmt::join(pieces, separator));
}

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

std::string upper_case(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return text;
}

std::string describe_type(const Port& port) {
  const PortForm& form = port.get_form();
  return fmt::format("{}{}{}{}", form.is_optional ? "optional " : "",
                     form.is_sequence ? "sequence of " : "",
                     element::to_string(port.get_element_type()),
                     form.keys ? fmt::format(" by {} keys", form.keys.get_size()) : "");
}

void print_section(std::string_view heading, const std::vector<Row>& rows) {
  // A longer cell pushes its own row out, and not all the others.
  constexpr size_t widest = 120;
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      const size_t width = printable(row[column]).size();
      if (width <= widest) widths[column] = std::max(widths[column], width);
    }
  }

  fmt::print("{}\n", printable(heading));
  for (const Row& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column) {
      fmt::print("  {:{}}", printable(row[column]), widths[column]);
    }
    fmt::print("  {}\n", printable(row.back()));
  }
}

}  // namespace ferrule::cli
