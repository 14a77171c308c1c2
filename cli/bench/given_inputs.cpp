#include "bench/given_inputs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "conversion.hpp"
#include "ferrule/error.hpp"
#include "files.hpp"
#include "images.hpp"
#include "input_files.hpp"
#include "preprocessing.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

bool is_raw(const fs::path& file) { return file.extension() == ".bin"; }

/// The path itself, or the input files in it, by name.
std::set<fs::path> list_files(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::set<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(path)) {
    if (is_raw(file) || is_image_name(file) || file.extension() == ".npy" ||
        file.extension() == ".npz")
      files.insert(file);
  }
  if (files.empty()) {
    throw Error(fmt::format("the folder '{}' holds no .npy, .npz or .bin file, and no image",
                            path.string()));
  }
  return files;
}

std::vector<InputFile> parse_argument(const std::string& argument) {
  std::vector<InputFile> files;
  std::optional<std::string> name;
  for (std::string item : fs::exists(argument) ? std::vector{argument} : split(argument, ',')) {
    // The last colon, as names such as "input:0" have one too.
    if (const size_t colon = item.rfind(':'); colon != std::string::npos && !fs::exists(item)) {
      name = item.substr(0, colon);
      item.erase(0, colon + 1);
    }
    for (const fs::path& file : list_files(item)) files.emplace_back(name, file);
  }
  return files;
}

Tensor read_raw(const fs::path& file, const Port& input, const Shape& shape) try {
  if (input.get_element_type() == element::string) {
    throw Error(
        fmt::format("input '{}' takes strings, which raw bytes are not", input.get_any_name()));
  }
  const std::string contents = read_file(file);
  Tensor tensor(input.get_element_type(), shape);
  if (contents.size() != tensor.get_byte_size()) {
    throw Error(fmt::format("it holds {} bytes, but input '{}' takes {} for {}", contents.size(),
                            input.get_any_name(), tensor.get_byte_size(),
                            PartialShape(shape).to_string()));
  }
  std::ranges::copy(contents, static_cast<char*>(tensor.data()));
  return tensor;
} catch (const Error& cause) {
  throw Error(fmt::format("cannot read '{}': {}", file.string(), cause.what()));
}

}  // namespace

Tensor GivenInput::as(const Port& input, const Shape& shape) const {
  if (!array) return read_raw(file, input, shape);
  if (is_image) return fit_image(array, input, shape);
  if (array.get_shape() != shape) {
    throw Error(fmt::format("'{}' holds {}, but -data_shape gives input '{}' {}", file.string(),
                            PartialShape(array.get_shape()).to_string(), input.get_any_name(),
                            PartialShape(shape).to_string()));
  }
  return convert_input(array, input);
}

std::vector<std::vector<GivenInput>> read_given_inputs(const std::vector<std::string>& arguments,
                                                       const Model& model) {
  std::vector<std::vector<GivenInput>> given(model.inputs().size());
  size_t next_unnamed = 0;
  for (const std::string& argument : arguments) {
    for (const InputFile& file : parse_argument(argument)) {
      const auto [arrays, is_image] =
          is_raw(file.path) ? FileContents{{{file.name.value_or("")}}} : read_arrays(file, model);
      for (const auto& [name, array] : arrays) {
        if (next_unnamed == given.size()) next_unnamed = 0;
        const Port& input = name.empty() ? model.input(next_unnamed++) : model.input(name);
        given[&input - model.inputs().data()].push_back({file.path, array, is_image});
      }
    }
  }
  return given;
}

}  // namespace ferrule::cli
