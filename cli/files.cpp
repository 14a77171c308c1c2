#include "files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "ferrule/error.hpp"

namespace ferrule::cli {

namespace fs = std::filesystem;

void require_room_to_read(size_t bytes) {
  static const size_t most = sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE);
  if (bytes > most) {
    throw Error(fmt::format("it holds more than {} bytes, which is half of the memory", most));
  }
}

// In blocks, as a pipe does not know its size.
std::string read_file(const fs::path& path) {
  std::ifstream stream(path, std::ios::binary);
  std::string contents;
  if (std::error_code unknown; fs::is_regular_file(path, unknown)) {
    require_room_to_read(fs::file_size(path));
    contents.reserve(fs::file_size(path));
  }
  std::array<char, 1 << 16> block{};
  while (stream) {
    contents.append(block.data(), stream.read(block.data(), block.size()).gcount());
    require_room_to_read(contents.size());
  }
  if (!stream.eof()) throw Error(std::strerror(errno));
  return contents;
}

void write_file(const fs::path& file, std::string_view contents) {
  const fs::path partial = fmt::format("{}.{}.partial", file.string(), getpid());
  std::ofstream stream(partial, std::ios::binary);
  stream << contents;
  stream.close();
  if (stream && std::rename(partial.c_str(), file.c_str()) == 0) return;
  const std::string cause = std::strerror(errno);
  std::remove(partial.c_str());
  throw Error(fmt::format("cannot write '{}': {}", file.string(), cause));
}

void refuse_to_replace(const fs::path& source, const fs::path& output) {
  std::error_code missing;
  if (fs::equivalent(output, source, missing)) {
    throw Error(fmt::format("the output '{}' would replace '{}', which this run reads",
                            output.string(), source.string()));
  }
}

void check_destination(const fs::path& output, const fs::path& model) {
  refuse_to_replace(model, output);
  if (!fs::is_directory(fs::absolute(output).parent_path())) {
    throw Error(fmt::format("cannot write '{}': its folder does not exist", output.string()));
  }
  // Renaming over a device such as /dev/stdout would remove it.
  if (fs::exists(output) && !fs::is_regular_file(output)) {
    throw Error(fmt::format("cannot write '{}': it is not a regular file", output.string()));
  }
}

}  // namespace ferrule::cli
