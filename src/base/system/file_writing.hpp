#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include "base/bytes.hpp"

// Errors give the cause alone; the caller knows what the file is for.
namespace ferrule {

/// Makes the folder if it is missing. Throws unless files can be written in it.
void prepare_folder(const std::filesystem::path& folder);

enum class FileUse : uint8_t {
  /// Nobody may write it, and only its owner may read it. A power failure may damage it.
  cached,
  /// The user's data. It keeps the old file's permissions, follows links, and waits for the disk.
  kept,
};

/// Gives its sink all the bytes of a file, in order.
using FileContents = std::function<void(const ByteSink&)>;

/// Readers see the old file or the whole new one, however many write it at once.
void replace_file(const std::filesystem::path& path, FileUse use, const FileContents& contents);

/// Whether this is one of the files that `replace_file` renames. A killed process leaves one behind
/// only if it dies just then, or if the file system has no files without names.
bool is_draft(const std::filesystem::path& path);

}  // namespace ferrule
