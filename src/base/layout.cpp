#include "ferrule/layout.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/view.hpp"

namespace ferrule {
namespace {

constexpr std::string_view kAnyAxes = "...";
constexpr std::string_view kNamelessAxis = "?";

std::string canonical_axis_name(std::string_view name) {
  std::string upper = to_upper(trim(name));
  constexpr std::array<std::pair<std::string_view, const char*>, 5> kShortNames = {
      {{"BATCH", "N"}, {"CHANNELS", "C"}, {"DEPTH", "D"}, {"HEIGHT", "H"}, {"WIDTH", "W"}}};
  for (const auto& [word, letter] : kShortNames) {
    if (upper == word) return letter;
  }
  return upper;
}

std::vector<std::string> split_axis_names(std::string_view text) {
  std::vector<std::string> names;
  const bool is_list = text.starts_with('[') && text.ends_with(']');
  if (is_list) text.remove_prefix(1);
  while (!text.empty()) {
    require(names.size() < kMaxRank, "a layout is past the limit of {} axes", kMaxRank);
    const size_t length = is_list                      ? std::min(text.find(','), text.size() - 1)
                          : text.starts_with(kAnyAxes) ? kAnyAxes.size()
                                                       : 1;
    names.push_back(canonical_axis_name(text.substr(0, length)));
    text.remove_prefix(length + (is_list ? 1 : 0));
  }
  return names;
}

}  // namespace

Layout::Layout(const std::string& text) {
  const std::vector<std::string> names = split_axis_names(trim(text));
  for (const std::string& name : names) {
    if (name == kNamelessAxis) continue;
    const bool is_word = !name.empty() && name.find_first_not_of(
                                              "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == name.npos;
    require(is_word || name == kAnyAxes, "in the layout '{}', '{}' cannot name an axis", text,
            name);
    require(std::ranges::count(names, name) == 1, "the layout '{}' has '{}' twice", text, name);
  }
  if (!names.empty()) text_ = fmt::format("[{}]", join(names, ","));
}

std::optional<int64_t> Layout::find(std::string_view name) const {
  const std::vector<std::string> names = split_axis_names(text_);
  const auto found = std::ranges::find(names, canonical_axis_name(name));
  if (found == names.end() || *found == kNamelessAxis || *found == kAnyAxes) return std::nullopt;
  return found - (std::ranges::find(names, kAnyAxes) < found ? names.end() : names.begin());
}

int64_t Layout::get_index_by_name(std::string_view name) const {
  if (const auto index = find(name)) return *index;
  fail("the layout {} has no axis '{}'", text_, name);
}

size_t Layout::get_axis(std::string_view name, size_t rank) const {
  const int64_t index = get_index_by_name(name);
  get_names(rank);  // which checks the rank
  return index < 0 ? rank + index : index;
}

std::vector<std::string> Layout::get_names(size_t rank) const {
  std::vector<std::string> names = split_axis_names(text_);
  if (const auto dots = std::ranges::find(names, kAnyAxes); dots != names.end()) {
    const size_t spare = rank - std::min(rank, names.size() - 1);
    names.insert(names.erase(dots), spare, std::string(kNamelessAxis));
  }
  require(names.size() == rank, "the layout {} does not suit a rank of {}", text_, rank);
  return names;
}

std::optional<size_t> Layout::get_rank() const {
  if (text_.find(kAnyAxes) != std::string::npos) return std::nullopt;
  return split_axis_names(text_).size();
}

}  // namespace ferrule
