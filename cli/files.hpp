#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace ferrule::cli {

/// Throws if there are more than half of what the machine's memory holds, since they are copied.
void require_room_to_read(size_t bytes);

/// The error gives the cause alone, for the caller to put in context.
std::string read_file(const std::filesystem::path& path);

/// Replaces `file` in one step, or leaves it as it was.
void write_file(const std::filesystem::path& file, std::string_view contents);

/// Throws if `output` is another name for `source`.
void refuse_to_replace(const std::filesystem::path& source, const std::filesystem::path& output);

/// Throws now, rather than after a long measurement, if `output` has no folder or is the model.
void check_destination(const std::filesystem::path& output, const std::filesystem::path& model);

}  // namespace ferrule::cli
