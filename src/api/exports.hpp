#pragma once

#include <filesystem>
#include <iosfwd>
#include <memory>

#include "base/system/open_file.hpp"
#include "ferrule/model.hpp"

namespace ferrule {

/// Whether it starts as an export does. A file that cannot be read does not.
bool is_export(const std::filesystem::path& path);
bool is_export(Bytes bytes);
/// Throws, saying what is wrong, unless it starts as an export does.
void require_export(const std::filesystem::path& path);
void require_export(Bytes bytes);

/// The model owns its weights, and carries the export's settings.
std::shared_ptr<Model> read_export(const std::filesystem::path& path, FileLog& files);
std::shared_ptr<Model> read_export(Bytes bytes);
std::shared_ptr<Model> read_export(std::istream& stream);

}  // namespace ferrule
