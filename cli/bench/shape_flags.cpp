#include "bench/shape_flags.hpp"

#include <fmt/core.h>

#include <charconv>

#include "ferrule/error.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

/// What is inside each pair of brackets, by input name.
using Brackets = std::map<std::string, std::vector<std::string>>;

Brackets parse_brackets(const std::string& text, const Model& model) {
  Brackets brackets;
  std::string name;
  for (const std::string& piece : split(text, ']')) {
    const size_t open = piece.rfind('[');
    if (open == std::string::npos || !text.ends_with(']')) {
      throw Error("it must be NAME[...],NAME[...] or [...]");
    }
    const size_t start = piece.find_first_not_of(", ");
    if (start < open) name = model.input(piece.substr(start, open - start)).get_any_name();
    std::string inside = piece.substr(open + 1);
    erase(inside, ' ');
    for (const Port& input : model.inputs()) {
      if (name.empty() || name == input.get_any_name()) {
        brackets[input.get_any_name()].push_back(inside);
      }
    }
  }
  return brackets;
}

template <class T>
std::map<std::string, T> parse_flag(const char* flag, const std::string& text, const Model& model,
                                    T (*parse)(const std::vector<std::string>&)) try {
  std::map<std::string, T> values;
  for (const auto& [name, brackets] : parse_brackets(text, model)) values[name] = parse(brackets);
  return values;
} catch (const Error& cause) {
  throw Error(fmt::format("{} '{}': {}", flag, text, cause.what()));
}

const std::string& only(const std::vector<std::string>& brackets) {
  if (brackets.size() > 1) throw Error("an input takes one pair of brackets");
  return brackets.front();
}

int64_t parse_length(const std::string& text) {
  int64_t length = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, length);
  if (error != std::errc() || stop != end || length < 0) {
    throw Error(fmt::format("'{}' is not a length", text));
  }
  return length;
}

Dimension parse_dimension(const std::string& text) {
  if (text == "?" || text == "-1") return Dimension();
  const size_t dots = text.find("..");
  if (dots == std::string::npos) return parse_length(text);
  const std::string least = text.substr(0, dots);
  const std::string most = text.substr(dots + 2);
  return {least.empty() ? 0 : parse_length(least),
          most.empty() ? Dimension::kUnbounded : parse_length(most)};
}

PartialShape parse_shape(const std::vector<std::string>& brackets) {
  std::vector<Dimension> dimensions;
  for (const std::string& item : split(only(brackets), ',')) {
    dimensions.push_back(parse_dimension(item));
  }
  return dimensions;
}

std::vector<Shape> parse_fixed_shapes(const std::vector<std::string>& brackets) {
  std::vector<Shape> shapes;
  for (const std::string& inside : brackets) {
    Shape& shape = shapes.emplace_back();
    for (const std::string& item : split(inside, ',')) shape.push_back(parse_length(item));
  }
  return shapes;
}

std::string parse_layout(const std::vector<std::string>& brackets) {
  std::string letters = lower_case(only(brackets));
  erase(letters, ',');
  return letters;
}

}  // namespace

std::map<std::string, PartialShape> parse_shapes(const std::string& text, const Model& model) {
  return parse_flag("-shape", text, model, parse_shape);
}

std::map<std::string, std::vector<Shape>> parse_data_shapes(const std::string& text,
                                                            const Model& model) {
  return parse_flag("-data_shape", text, model, parse_fixed_shapes);
}

std::map<std::string, std::string> parse_layouts(const std::string& text, const Model& model) {
  return parse_flag("-layout", text, model, parse_layout);
}

}  // namespace ferrule::cli
