#include "input_files.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "conversion.hpp"
#include "ferrule/error.hpp"
#include "files.hpp"
#include "npy.hpp"

namespace ferrule::cli {
namespace {

// numpy.savez calls its positional arguments arr_0, arr_1 and so on.
bool is_positional(const std::string& name, const Model& model) {
  return name.starts_with("arr_") &&
         std::ranges::count(model.inputs(), name, &Port::get_any_name) == 0;
}

}  // namespace

InputFile::InputFile(const std::string& argument) : path(argument) {
  const size_t equals = argument.find('=');
  std::error_code unreadable;
  if (equals == std::string::npos || std::filesystem::exists(path, unreadable)) return;
  name = argument.substr(0, equals);
  path = argument.substr(equals + 1);
}

std::vector<NamedTensor> read_arrays(const InputFile& file, const Model& model) try {
  const std::string contents = read_file(file.path);
  std::vector<NamedTensor> arrays =
      is_npz(contents) ? decode_npz(contents) : std::vector{NamedTensor{"", decode_npy(contents)}};
  for (NamedTensor& array : arrays) {
    if (is_positional(array.name, model)) array.name.clear();
  }
  if (file.name) {
    if (arrays.size() != 1) {
      throw Error(fmt::format("it holds {} arrays, but '{}' takes one", arrays.size(), *file.name));
    }
    arrays.front().name = *file.name;
  }
  return arrays;
} catch (const Error& cause) {
  throw Error(fmt::format("cannot read '{}': {}", file.path.string(), cause.what()));
}

std::vector<Tensor> read_inputs(const std::vector<InputFile>& files, const Model& model) {
  std::vector<Tensor> tensors(model.inputs().size());
  size_t next_unnamed = 0;
  for (const InputFile& file : files) {
    for (const NamedTensor& array : read_arrays(file, model)) {
      const Port& input =
          array.name.empty() ? model.input(next_unnamed++) : model.input(array.name);
      Tensor& tensor = tensors[&input - model.inputs().data()];
      if (input.get_form().is_sequence) {
        std::vector<Tensor> items = tensor ? tensor.get_items() : std::vector<Tensor>();
        items.push_back(convert_input(array.tensor, input));
        tensor = Tensor::of_items(input.get_element_type(), std::move(items));
        continue;
      }
      if (tensor) throw Error(fmt::format("input '{}' is given twice", input.get_any_name()));
      tensor = convert_input(array.tensor, input);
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
