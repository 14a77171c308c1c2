#include "bench/shape_flags.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "ferrule/error.hpp"
#include "ferrule/shape_text.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

/// What is inside each pair of brackets, by input name.
using Brackets = std::map<std::string, std::vector<std::string>>;

Brackets brackets_by_input(const std::string& text, const Model& model) {
  Brackets brackets;
  for (const auto& [name, inside] : parse_brackets(text)) {
    for (const Port& input : name.empty() ? model.inputs() : std::vector{model.input(name)}) {
      brackets[input.get_any_name()].push_back(inside);
    }
  }
  return brackets;
}

template <class T>
std::map<std::string, T> parse_flag(const char* flag, const std::string& text, const Model& model,
                                    T (*parse)(const std::vector<std::string>&)) try {
  std::map<std::string, T> values;
  for (const auto& [name, brackets] : brackets_by_input(text, model)) {
    values[name] = parse(brackets);
  }
  return values;
} catch (const Error& cause) {
  throw Error(fmt::format("{} '{}': {}", flag, text, cause.what()));
}

const std::string& only(const std::vector<std::string>& brackets) {
  if (brackets.size() > 1) throw Error("an input takes one pair of brackets");
  return brackets.front();
}

PartialShape parse_only_shape(const std::vector<std::string>& brackets) {
  return parse_shape(only(brackets));
}

std::vector<Shape> parse_fixed_shapes(const std::vector<std::string>& brackets) {
  std::vector<Shape> shapes;
  shapes.reserve(brackets.size());
  for (const std::string& inside : brackets) shapes.push_back(parse_shape(inside).to_shape());
  return shapes;
}

Layout parse_layout(const std::vector<std::string>& brackets) {
  std::string inside = only(brackets);
  erase(inside, ' ');
  return inside.find(',') == std::string::npos ? inside : "[" + inside + "]";
}

std::vector<float> parse_reals(const std::vector<std::string>& brackets) {
  std::vector<float> numbers;
  for (const std::string& item : split(only(brackets), ',')) {
    const char* end = item.data() + item.size();
    const auto [stop, error] = std::from_chars(item.data(), end, numbers.emplace_back());
    if (error != std::errc() || stop != end || !std::isfinite(numbers.back()))
      throw Error(fmt::format("'{}' is not a number", item));
  }
  return numbers;
}

}  // namespace

std::map<std::string, PartialShape> parse_shapes(const std::string& text, const Model& model) {
  return parse_flag("-shape", text, model, parse_only_shape);
}

std::map<std::string, std::vector<Shape>> parse_data_shapes(const std::string& text,
                                                            const Model& model) {
  return parse_flag("-data_shape", text, model, parse_fixed_shapes);
}

std::map<std::string, Layout> parse_layouts(const std::string& text, const Model& model) {
  return parse_flag("-layout", text, model, parse_layout);
}

std::map<std::string, std::vector<float>> parse_numbers(const char* flag, const std::string& text,
                                                        const Model& model) {
  return parse_flag(flag, text, model, parse_reals);
}

}  // namespace ferrule::cli
