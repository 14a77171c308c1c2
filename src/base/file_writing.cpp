#include "base/file_writing.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "base/error.hpp"

namespace ferrule {

void prepare_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error = {errno, std::generic_category()};
  require(!error, "{}", error.message());
}

void replace_file(const std::filesystem::path& path, std::string_view contents) {
  // Random, since processes in different containers can have the same number.
  const std::string draft = fmt::format("{}.{:08x}.tmp", path.native(), std::random_device()());
  std::FILE* file = std::fopen(draft.c_str(), "wxe");
  if (file == nullptr) fail("{}", std::generic_category().message(errno));
  const bool is_written = std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
  if (std::fclose(file) == 0 && is_written && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const int cause = errno;
  unlink(draft.c_str());
  fail("{}", std::generic_category().message(cause));
}

}  // namespace ferrule
