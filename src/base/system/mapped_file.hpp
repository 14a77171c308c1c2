#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "base/system/open_file.hpp"

namespace ferrule {

/// A file's bytes, mapped for reading.
class MappedFile {
 public:
  /// The error gives the cause alone; the caller knows what the file is for.
  explicit MappedFile(const std::filesystem::path& path) : file_(path), mapping_(file_.map()) {}

  std::span<const std::byte> bytes() const { return mapping_.bytes; }
  /// Copies a part of `bytes` without mapping its pages. Throws if the file no longer has it.
  void read(std::span<const std::byte> part, std::byte* destination) const {
    file_.read(part.data() - bytes().data(), {destination, part.size()});
  }

 private:
  OpenFile file_;
  SharedBytes mapping_;
};

}  // namespace ferrule
