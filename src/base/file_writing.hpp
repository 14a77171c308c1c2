#pragma once

#include <filesystem>
#include <string_view>

// Errors give the cause alone; the caller knows what the file is for.
namespace ferrule {

/// Makes the folder if it is missing. Throws unless files can be written in it.
void prepare_folder(const std::filesystem::path& folder);

/// Readers see the old file or the whole new one, however many write it at once. It does not wait
/// for the disk, so after a power failure the file may be damaged.
void replace_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace ferrule
