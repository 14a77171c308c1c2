#pragma once

#include <string>

#include "ferrule/model.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule::cli {

/// The flags that add steps to a model. A string is empty if its flag was not given.
struct PreprocessingOptions {
  std::string layout;
  std::string input_type;
  std::string output_type;
  std::string types_by_name;
  std::string means;
  std::string scales;
  bool reverses_channels = false;
};

void add_preprocessing(Model& model, const PreprocessingOptions& options);

/// The shape in which `input` takes a decoded image: the image's own size, where that is open.
PartialShape shape_for_image(const Tensor& image, const Port& input);
/// The image with that shape and the input's type, from 0 to 255. It fills the whole batch.
Tensor fit_image(const Tensor& image, const Port& input, const Shape& shape);

}  // namespace ferrule::cli
