#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/mapped_file.hpp"
#include "ferrule/tensor.hpp"
#include "formats/onnx/wire.hpp"

namespace ferrule::onnx {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Copies a model's tensors out of its messages and its external data files.
class TensorDecoder {
 public:
  /// `model_file` is where the messages lie, or null. An empty `data_folder` refuses external data.
  TensorDecoder(const MappedFile* model_file, std::filesystem::path data_folder)
      : model_file_(model_file), data_folder_(std::move(data_folder)) {}

  /// Takes a TensorProto.
  NamedTensor decode(wire::Message message);

 private:
  struct Fields;

  Tensor load(const Fields& fields);
  Tensor load_external(const Fields& fields);
  const MappedFile& data_file(const std::filesystem::path& location);

  const MappedFile* model_file_;
  std::filesystem::path data_folder_;
  std::map<std::filesystem::path, MappedFile> data_files_;
};

}  // namespace ferrule::onnx
