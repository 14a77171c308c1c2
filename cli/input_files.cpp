#include "input_files.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "conversion.hpp"
#include "ferrule/error.hpp"
#include "files.hpp"
#include "images.hpp"
#include "npy.hpp"
#include "preprocessing.hpp"

namespace ferrule::cli {
namespace {

// It is empty for numpy.savez's positional arguments, which it calls arr_0, arr_1 and so on.
std::string input_for_key(const std::string& key, const Model& model) {
  if (std::ranges::count(model.inputs(), key, &Port::get_any_name) > 0) return key;
  for (const Port& input : model.inputs()) {
    if (npz_key(input.get_any_name()) == key) return input.get_any_name();
  }
  return key.starts_with("arr_") ? "" : key;
}

Tensor as_only_image(const Tensor& image, const Port& input) {
  Shape shape = shape_for_image(image, input).get_min_shape();
  std::ranges::replace(shape, 0, 1);
  return fit_image(image, input, shape);
}

}  // namespace

InputFile::InputFile(const std::string& argument) : path(argument) {
  const size_t equals = argument.find('=');
  std::error_code unreadable;
  if (equals == std::string::npos || std::filesystem::exists(path, unreadable)) return;
  name = argument.substr(0, equals);
  path = argument.substr(equals + 1);
}

FileContents read_arrays(const InputFile& file, const Model& model) try {
  const std::string contents = read_file(file.path);
  if (is_image(contents) || is_image_name(file.path))
    return {{{file.name.value_or(""), decode_image(contents)}}, true};
  std::vector<NamedTensor> arrays =
      is_npz(contents) ? decode_npz(contents) : std::vector{NamedTensor{"", decode_npy(contents)}};
  for (NamedTensor& array : arrays) array.name = input_for_key(array.name, model);
  if (file.name) {
    if (arrays.size() != 1) {
      throw Error(fmt::format("it holds {} arrays, but '{}' takes one", arrays.size(), *file.name));
    }
    arrays.front().name = *file.name;
  }
  return {arrays};
} catch (const Error& cause) {
  throw Error(fmt::format("cannot read '{}': {}", file.path.string(), cause.what()));
}

std::vector<Tensor> read_inputs(const std::vector<InputFile>& files, const Model& model) {
  std::vector<Tensor> tensors(model.inputs().size());
  size_t next_unnamed = 0;
  for (const InputFile& file : files) {
    const FileContents contents = read_arrays(file, model);
    for (const NamedTensor& array : contents.arrays) {
      const Port& input =
          array.name.empty() ? model.input(next_unnamed++) : model.input(array.name);
      Tensor& tensor = tensors[&input - model.inputs().data()];
      const Tensor value = contents.is_image ? as_only_image(array.tensor, input)
                                             : convert_input(array.tensor, input);
      if (input.get_form().is_sequence) {
        std::vector<Tensor> items = tensor ? tensor.get_items() : std::vector<Tensor>();
        items.push_back(value);
        tensor = Tensor::of_items(input.get_element_type(), std::move(items));
        continue;
      }
      if (tensor) throw Error(fmt::format("input '{}' is given twice", input.get_any_name()));
      tensor = value;
    }
  }
  return tensors;
}

InferRequest run_once(const CompiledModel& model, const std::vector<Tensor>& inputs) {
  InferRequest request = model.create_infer_request();
  for (size_t index = 0; index < inputs.size(); ++index) {
    request.set_input_tensor(index, inputs[index]);
  }
  request.infer();
  return request;
}

}  // namespace ferrule::cli
