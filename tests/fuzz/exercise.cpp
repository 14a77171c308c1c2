#include "exercise.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/tensor_access.hpp"

namespace ferrule::fuzz {
namespace {

constexpr size_t kMostInputElements = 1 << 16;

Shape shape_for(const PartialShape& declared, int64_t length) {
  if (!declared.has_rank()) return Shape(length, length);
  Shape shape;
  for (const Dimension& axis : declared) {
    shape.push_back(axis.accepts(length) ? length : axis.get_min_length());
  }
  return shape;
}

// The first round's integers suit as indices or lengths. The second's reals have no bounds.
Tensor make_array(element::Type type, const Shape& shape, int round) {
  const size_t size = shape_size(shape);
  require(size <= kMostInputElements, "the input is too large to be worth a run");
  if (type == element::string) {
    std::vector<std::string> strings(size);
    for (size_t i = 0; i < size; ++i) strings[i] = std::array{"a b", "1", "", "\xff"}[i % 4];
    return Tensor::of_strings(shape, std::move(strings));
  }
  const std::vector<double> cycle =
      round == 0 ? std::vector{1.0, 0.5, 1.25, 1.0, 0.0}
                 : std::vector{2.0, -1.0, 0.0, 1e30, std::nan(""), 3.0, -HUGE_VAL};
  std::vector<double> values(size);
  for (size_t i = 0; i < size; ++i) values[i] = cycle[i % cycle.size()];
  return convert(make_tensor(shape, values), type);
}

Tensor make_input(const Port& port, int round) {
  const element::Type type = port.get_element_type();
  const Tensor array = make_array(type, shape_for(port.get_partial_shape(), 2 + round), round);
  return port.get_form().is_sequence ? Tensor::of_items(type, {array, array}) : array;
}

}  // namespace

Core& core() {
  static Core shared;
  return shared;
}

AnyMap one_thread() { return {inference_num_threads(1), hint::enable_cpu_pinning(false)}; }

void exercise(const CompiledModel& compiled) {
  InferRequest request = compiled.create_infer_request();
  for (const int round : {0, 1}) {
    allowing_errors([&] {
      for (size_t i = 0; i < compiled.inputs().size(); ++i) {
        request.set_input_tensor(i, make_input(compiled.input(i), round));
      }
      const Interruption soon = impatience();
      request.infer();
      for (size_t i = 0; i < compiled.outputs().size(); ++i) {
        if (const Tensor output = request.get_output_tensor(i)) deep_copy(output);
      }
    });
  }
}

void exercise(const std::shared_ptr<const Model>& model) {
  allowing_errors([&] { exercise(core().compile_model(model, "CPU", one_thread())); });
}

}  // namespace ferrule::fuzz
