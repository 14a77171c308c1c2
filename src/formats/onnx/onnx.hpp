#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "base/system/open_file.hpp"
#include "ferrule/model_builder.hpp"
#include "formats/onnx/external_data.hpp"
#include "graph/source.hpp"

namespace ferrule::onnx {

/// The result owns its weights: nothing that later happens to the file can reach it.
ModelBuilder read(const std::filesystem::path& path, FileLog& files);
/// External data is looked for in `data_folder`, and refused if that is empty.
ModelBuilder read(std::span<const std::byte> bytes, const std::filesystem::path& data_folder);
/// What `encode_model` wrote.
ModelBuilder read_encoded(std::span<const std::byte> bytes, FetchTensor fetch);

/// Sorted.
std::vector<std::string> supported_operators();

/// Names and orders the nodes. Throws if the graph is malformed.
std::shared_ptr<const ModelSource> make_source(ModelBuilder model);

}  // namespace ferrule::onnx
