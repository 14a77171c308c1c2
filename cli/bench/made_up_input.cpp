#include "bench/made_up_input.hpp"

#include <array>
#include <functional>
#include <random>

#include "conversion.hpp"

namespace ferrule::cli {
namespace {

struct Recipe {
  const char* description;
  /// From the element's index and a random number in [0, 1). Casting to an integer rounds down.
  std::function<float(int64_t index, float random)> value;
};

Recipe constant(const char* description, int64_t value) {
  return {description, [value](int64_t, float) { return static_cast<float>(value); }};
}

Recipe random_below(const char* description, float limit) {
  return {description, [limit](int64_t, float random) { return random * limit; }};
}

Recipe real_recipe(const std::string& name, const Shape& shape) {
  if (name == "scales" && shape == Shape{3}) {
    // The noise, length and duration noise of a VITS voice such as Piper's, which set its work.
    return {"a voice's usual scales",
            [](int64_t index, float) { return std::array{0.667F, 1.0F, 0.8F}[index]; }};
  }
  if (mentions(name, "scale") || mentions(name, "speed")) return constant("ones", 1);
  return random_below("random values from 0 to 1", 1);
}

Recipe integer_recipe(const Port& input, const Shape& shape, const Sizes& sizes) {
  const std::string& name = input.get_any_name();
  if (mentions(name, "position") && !shape.empty()) {
    return {"positions", [first = sizes.past_tokens, count = shape.back()](int64_t index, float) {
              return static_cast<float>(first + index % count);
            }};
  }
  if (mentions(name, "len") && shape.size() <= 1)
    return constant("the sequence length", sizes.tokens);
  if (shape.size() <= 1 || mentions(name, "type") || input.get_element_type() == element::boolean) {
    return constant("zeros", 0);
  }
  if (input.get_element_type() == element::u8 && shape.size() > 2) {
    return random_below("random pixels", 255);
  }
  // The size of the vocabulary is unknown, and which token is looked up does not change the work.
  return random_below("random ids, 0 or 1", 2);
}

Recipe choose_recipe(const Port& input, const Shape& shape, const Sizes& sizes) {
  if (mentions(input.get_any_name(), "mask")) return constant("ones", 1);
  return element::is_real(input.get_element_type()) ? real_recipe(input.get_any_name(), shape)
                                                    : integer_recipe(input, shape, sizes);
}

}  // namespace

Filling make_up_input(const Port& input, const Shape& shape, const Sizes& sizes) {
  if (input.get_element_type() == element::string) {
    // Whether the model wants a word or a number, it can take this.
    const std::vector<std::string> strings(shape_size(shape), "0");
    return {Tensor::of_strings(shape, strings), "the string \"0\""};
  }
  const Recipe recipe = choose_recipe(input, shape, sizes);
  std::minstd_rand generator;  // NOLINT(bugprone-random-generator-seed): runs should repeat
  std::uniform_real_distribution<float> random;
  const Tensor tensor(element::f32, shape);
  const std::span values(tensor.data<float>(), tensor.get_size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = recipe.value(i, random(generator));
  return {cast(tensor, input.get_element_type()), recipe.description};
}

}  // namespace ferrule::cli
