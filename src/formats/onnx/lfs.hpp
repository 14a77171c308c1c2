#pragma once

#include <span>
#include <string_view>

#include "base/error.hpp"

namespace ferrule::onnx {

/// A clone made without Git LFS has a few lines of text in the place of each large file.
inline void refuse_lfs_pointer(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  require(!text.starts_with("version https://git-lfs"),
          "it is a Git LFS pointer, not the file itself: run `git lfs install` and `git lfs pull` "
          "in its repository to fetch it");
}

}  // namespace ferrule::onnx
