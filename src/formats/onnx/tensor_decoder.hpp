#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/system/open_file.hpp"
#include "base/weights/weight_loader.hpp"
#include "ferrule/tensor.hpp"
#include "formats/onnx/external_data.hpp"
#include "formats/onnx/wire.hpp"

namespace ferrule::onnx {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Copies a model's tensors out of its messages and its external data files.
class TensorDecoder {
 public:
  /// The messages lie in `model`. An empty `data_folder` refuses external data.
  TensorDecoder(WeightLoader::Source model, std::filesystem::path data_folder,
                FileLog* log = nullptr)
      : model_(model), data_folder_(std::move(data_folder)), log_(log) {}
  /// With external data that is not in files.
  TensorDecoder(Bytes model, FetchTensor fetch) : model_(model), fetch_(std::move(fetch)) {}

  /// Takes a TensorProto. A large tensor has its elements only after `finish`.
  NamedTensor decode(wire::Message message);
  void finish() { loader_.finish(); }

 private:
  struct Fields;

  Tensor load(const Fields& fields);
  Tensor load_external(const Fields& fields);
  const MappedFile& data_file(const std::filesystem::path& location);

  WeightLoader::Source model_;
  WeightLoader loader_;
  std::filesystem::path data_folder_;
  FileLog* log_ = nullptr;
  FetchTensor fetch_;
  std::map<std::filesystem::path, MappedFile> data_files_;
};

}  // namespace ferrule::onnx
