#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/model.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule::cli {

/// An argument of the form FILE or NAME=FILE.
struct InputFile {
  explicit InputFile(const std::string& argument);

  std::optional<std::string> name;
  std::filesystem::path path;
};

/// A tensor of the right type for each of the model's inputs, or an empty handle if no file has
/// one. An .npz file names its arrays; .npy files without a name go to the inputs in order.
std::vector<Tensor> read_inputs(const std::vector<InputFile>& files, const Model& model);

}  // namespace ferrule::cli
