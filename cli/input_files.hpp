#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/compiled_model.hpp"
#include "ferrule/model.hpp"
#include "ferrule/tensor.hpp"
#include "npz.hpp"

namespace ferrule::cli {

/// An argument of the form FILE or NAME=FILE.
struct InputFile {
  explicit InputFile(const std::string& argument);
  InputFile(std::optional<std::string> name, std::filesystem::path path)
      : name(std::move(name)), path(std::move(path)) {}

  std::optional<std::string> name;
  std::filesystem::path path;
};

struct FileContents {
  /// One that is not meant for a certain input has an empty name.
  std::vector<NamedTensor> arrays;
  /// The only array is as `decode_image` gives it.
  bool is_image = false;
};

/// Reads an .npy or .npz file, or an image.
FileContents read_arrays(const InputFile& file, const Model& model);

/// A tensor of the right type for each of the model's inputs, or an empty handle if no file has
/// one. An .npz file names its arrays; other files without a name go to the inputs in order. A
/// sequence is named once for each of its items.
std::vector<Tensor> read_inputs(const std::vector<InputFile>& files, const Model& model);

/// A new request, which has run on what `read_inputs` gave.
InferRequest run_once(const CompiledModel& model, const std::vector<Tensor>& inputs);

}  // namespace ferrule::cli
