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
  /// Copies a part of `bytes` without mapping its pages. False if the file no longer has it.
  bool read(std::span<const std::byte> part, std::byte* destination) const;

 private:
  struct Descriptor {
    int number;
    ~Descriptor();
  };

  Descriptor file_;
  std::span<std::byte> bytes_;
};

}  // namespace ferrule
