// Draws a digit and asks the sample model which it is: read_digit examples/digits/digits.onnx
#include <algorithm>
#include <ferrule/ferrule.hpp>
#include <iostream>
#include <span>
#include <string_view>

constexpr std::string_view kDrawing =
    "  ##### "
    "     ## "
    "     #  "
    "  ##### "
    "   ##   "
    "   #    "
    "  ##    "
    "  #     ";

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: read_digit digits.onnx\n";
    return 2;
  }
  const ferrule::CompiledModel model = ferrule::Core().compile_model(argv[1]);

  const ferrule::Tensor pixels(ferrule::element::f32, {1, 64});
  std::ranges::transform(kDrawing, pixels.data<float>(), [](char cell) { return cell == '#'; });

  ferrule::InferRequest request = model.create_infer_request();
  request.set_tensor("pixels", pixels);
  request.infer();

  const ferrule::Tensor output = request.get_tensor("probabilities");
  const std::span probabilities(output.data<float>(), output.get_size());
  const auto best = std::ranges::max_element(probabilities);
  std::cout << "The digit is " << best - probabilities.begin() << ", with probability " << *best
            << '\n';
} catch (const ferrule::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
