#pragma once

#include <filesystem>
#include <span>

#include "base/system/open_file.hpp"
#include "ferrule/model_builder.hpp"

// OpenVINO's IR: an .xml with the layers, and a .bin with the constants. A layer becomes a node of
// the same type and attributes, whose domain is its version. formats/onnx/openvino lowers those.
namespace ferrule::ir {

bool is_ir(const std::filesystem::path& path);
bool is_ir(std::span<const std::byte> bytes);

/// The result owns its weights. With an empty path for them, they are in the .bin beside the model.
ModelBuilder read(const std::filesystem::path& path, const std::filesystem::path& weights,
                  FileLog& files);
ModelBuilder read(std::span<const std::byte> text, std::span<const std::byte> weights);

}  // namespace ferrule::ir
