#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace ferrule {

/// A file's bytes, mapped for reading.
class MappedFile {
 public:
  /// The error gives the cause alone; the caller knows what the file is for.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }
  /// Stops these bytes, which are the file's, from counting as resident. They stay readable.
  void release(std::span<const std::byte> part) const;

 private:
  std::span<std::byte> bytes_;
};

}  // namespace ferrule
