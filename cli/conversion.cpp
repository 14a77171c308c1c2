#include "conversion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "ferrule/core.hpp"
#include "ferrule/error.hpp"
#include "ferrule/model_builder.hpp"

namespace ferrule::cli {

// The engine knows every pair of types, so a model of one node does the work.
Tensor cast(const Tensor& tensor, element::Type type) {
  if (tensor.get_element_type() == type) return tensor;
  const ModelBuilder builder{
      .inputs = {Port("source", tensor.get_element_type(), tensor.get_shape())},
      .outputs = {Port("result", type, tensor.get_shape())},
      .weights = {{"like", Tensor(type, {0})}},
      .nodes = {{.op_type = "CastLike", .inputs = {"source", "like"}, .outputs = {"result"}}},
  };
  InferRequest request = Core().compile_model(builder.build(), "CPU").create_infer_request();
  request.set_input_tensor(tensor);
  request.infer();
  return request.get_output_tensor();
}

Tensor convert_input(const Tensor& tensor, const Port& input) {
  const element::Type type = input.get_element_type();
  if (tensor.get_element_type() == type) return tensor;

  if (type == element::string || tensor.get_element_type() == element::string) {
    throw Error(fmt::format("input '{}' takes {}, and cannot be converted from {}",
                            input.get_any_name(), element::to_string(type),
                            element::to_string(tensor.get_element_type())));
  }

  Tensor converted = cast(tensor, type);
  const Tensor before = cast(tensor, element::f64);
  const Tensor after = cast(converted, element::f64);
  // The small reals saturate, where the others overflow to infinity.
  double largest = std::numeric_limits<double>::infinity();
  largest = *cast(cast(Tensor(element::f64, {}, &largest), type), element::f64).data<double>();
  const auto survives = [&](double original, double result) {
    if (!element::is_real(type)) return result == original;
    if (std::isnan(original)) return std::isnan(result);
    return std::isinf(result) == std::isinf(original) && std::abs(original) <= largest;
  };
  const std::span<const double> originals = elements<double>(before);
  const auto lost = std::ranges::mismatch(originals, elements<double>(after), survives).in1;
  if (lost != originals.end()) {
    throw Error(fmt::format("input '{}' takes {}, which cannot hold {}", input.get_any_name(),
                            element::to_string(type), *lost));
  }
  return converted;
}

}  // namespace ferrule::cli
