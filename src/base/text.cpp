#include "base/text.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace ferrule {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t best =
          std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == b[i - 1] ? 0 : 1)});
      diagonal = std::exchange(row[i], best);
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text, std::string_view unwanted) {
  text.remove_prefix(std::min(text.find_first_not_of(unwanted), text.size()));
  return text.substr(0, text.find_last_not_of(unwanted) + 1);
}

std::string to_upper(std::string_view text) {
  std::string upper(text);
  for (char& letter : upper)
    letter = letter >= 'a' && letter <= 'z' ? char(letter - 'a' + 'A') : letter;
  return upper;
}

std::string_view nearest(std::string_view text, std::span<const std::string_view> words) {
  // A word that has the text in it comes first, however much longer it is.
  return std::ranges::min(words, {}, [&](std::string_view word) {
    return std::pair(word.find(text) == std::string_view::npos, edit_distance(text, word));
  });
}

}  // namespace ferrule
