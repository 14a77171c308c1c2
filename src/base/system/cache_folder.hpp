#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "base/digest.hpp"
#include "base/system/file_writing.hpp"

namespace ferrule {

/// Ferrule's files under CACHE_DIR, each named `ferrule-<key>.<kind>`. Any number of threads and
/// processes may use the folder at once, and it may hold other people's files too.
class CacheFolder {
 public:
  enum class Kind : uint8_t { model, note, kernel };

  /// A `size_limit` of 0 is none. A later change of the working directory does not move it.
  CacheFolder(const std::filesystem::path& path, int64_t size_limit);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path path_of(Kind kind, const Digest& key) const;

  /// Maps the file, which counts as using it. None if there is none; throws if it cannot be read or
  /// is another user's.
  std::optional<SharedBytes> map(Kind kind, const Digest& key) const;
  /// Writes or replaces the file, whose contents have `size` bytes. Throws the cause of a failure.
  void store(Kind kind, const Digest& key, size_t size, const FileContents& contents) const;

  /// For small files, which these two check. To them, no trouble is an error.
  std::optional<std::string> recall(Kind kind, std::string_view question) const;
  void remember(Kind kind, std::string_view question, std::string_view answer) const;

  /// Removes Ferrule's least recently used files until the rest are within the limit.
  void trim() const;

 private:
  std::filesystem::path path_;
  uint64_t size_limit_;
};

}  // namespace ferrule
