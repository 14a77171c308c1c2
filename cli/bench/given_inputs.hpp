#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ferrule/model.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule::cli {

/// One value of an input, from -i.
struct GivenInput {
  std::filesystem::path file;
  /// Empty for a .bin file, which does not know its shape.
  Tensor array;
  /// The array is a decoded picture, which is yet to be fitted to the input.
  bool is_image = false;

  /// As `input`'s type. Throws unless it has that shape, or is an image.
  Tensor as(const Port& input, const Shape& shape) const;
};

/// The values for each of the model's inputs. An argument is a list of files and folders, in which
/// `NAME:` holds for those that follow. Arrays with no name are dealt to the inputs in turn.
std::vector<std::vector<GivenInput>> read_given_inputs(const std::vector<std::string>& arguments,
                                                       const Model& model);

}  // namespace ferrule::cli
