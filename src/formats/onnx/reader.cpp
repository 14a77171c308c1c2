#include <protozero/exception.hpp>

#include "base/error.hpp"
#include "formats/onnx/lfs.hpp"
#include "formats/onnx/model_decoder.hpp"
#include "formats/onnx/onnx.hpp"

namespace ferrule::onnx {
namespace {

ModelBuilder decode(std::span<const std::byte> bytes, TensorDecoder tensors) {
  require(!bytes.empty(), "it is empty");
  refuse_lfs_pointer(bytes);
  try {
    ModelBuilder model =
        decode_model({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, tensors);
    tensors.finish();
    return model;
  } catch (const protozero::exception& error) {
    // ONNX has no magic number, but writers put the field with the IR version first.
    require(bytes.front() == std::byte{wire::varint(1)}, "it is not an ONNX model");
    require(dynamic_cast<const protozero::end_of_buffer_exception*>(&error) == nullptr,
            "it is truncated or damaged: a field runs past the end of its {} bytes", bytes.size());
    fail("it is damaged, or not an ONNX model");
  }
}

}  // namespace

ModelBuilder read(const std::filesystem::path& path, FileLog& files) {
  return concerning(fmt::format("cannot read '{}'", path.string()), [&] {
    files.add(path);
    const MappedFile file(path);
    // Links are not resolved: external data lies beside the name that the model was opened by.
    return decode(file.bytes(), {file, path.has_parent_path() ? path.parent_path() : ".", &files});
  });
}

ModelBuilder read(std::span<const std::byte> bytes, const std::filesystem::path& data_folder) {
  return concerning("cannot read the model's bytes",
                    [&] { return decode(bytes, {bytes, data_folder}); });
}

ModelBuilder read_encoded(std::span<const std::byte> bytes, FetchTensor fetch) {
  return decode(bytes, TensorDecoder(bytes, std::move(fetch)));
}

}  // namespace ferrule::onnx
