#include "input_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "conversion.hpp"
#include "ferrule/error.hpp"
#include "npy.hpp"
#include "npz.hpp"

namespace ferrule::cli {
namespace {

// In blocks, as a pipe does not know its size.
std::string read_file(const std::filesystem::path& path) {
  std::ifstream stream(path, std::ios::binary);
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (stream) contents.append(block.data(), stream.read(block.data(), block.size()).gcount());
  if (!stream.eof()) throw Error(std::strerror(errno));
  return contents;
}

/// An array that its file and argument leave unnamed has an empty name.
std::vector<NamedTensor> read_arrays(const InputFile& file) try {
  const std::string contents = read_file(file.path);
  std::vector<NamedTensor> arrays =
      is_npz(contents) ? decode_npz(contents) : std::vector{NamedTensor{"", decode_npy(contents)}};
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

// numpy.savez calls its positional arguments arr_0, arr_1 and so on.
bool is_unnamed(const NamedTensor& array, const Model& model) {
  return array.name.empty() ||
         (array.name.starts_with("arr_") &&
          std::ranges::count(model.inputs(), array.name, &Port::get_any_name) == 0);
}

}  // namespace

InputFile::InputFile(const std::string& argument) : path(argument) {
  const size_t equals = argument.find('=');
  std::error_code unreadable;
  if (equals == std::string::npos || std::filesystem::exists(path, unreadable)) return;
  name = argument.substr(0, equals);
  path = argument.substr(equals + 1);
}

std::vector<Tensor> read_inputs(const std::vector<InputFile>& files, const Model& model) {
  std::vector<Tensor> tensors(model.inputs().size());
  size_t next_unnamed = 0;
  for (const InputFile& file : files) {
    for (const NamedTensor& array : read_arrays(file)) {
      const Port& input =
          is_unnamed(array, model) ? model.input(next_unnamed++) : model.input(array.name);
      Tensor& tensor = tensors[&input - model.inputs().data()];
      if (tensor) throw Error(fmt::format("input '{}' is given twice", input.get_any_name()));
      tensor = convert_input(array.tensor, input);
    }
  }
  return tensors;
}

}  // namespace ferrule::cli
