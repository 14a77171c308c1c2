#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>

#include "base/system/open_file.hpp"
#include "base/weights/weight_loader.hpp"

namespace ferrule::ir {

/// Copies a model's constants out of its .bin.
class Constants {
 public:
  /// A model without constants needs no file.
  Constants(std::filesystem::path path, FileLog& log) : path_(std::move(path)), log_(&log) {}
  explicit Constants(std::span<const std::byte> bytes) : bytes_(bytes) {}

  /// A large tensor has its elements only after `finish`.
  Tensor read(element::Type type, const Shape& shape, size_t offset, size_t size);
  void finish() { loader_.finish(); }

 private:
  Tensor load(element::Type type, const Shape& shape, size_t offset, size_t size);

  std::filesystem::path path_;
  FileLog* log_ = nullptr;
  std::optional<MappedFile> file_;
  std::span<const std::byte> bytes_;
  WeightLoader loader_;
  size_t copied_ = 0;
  /// Equal constants are written once, and so are kept once.
  std::map<std::tuple<size_t, element::Type, Shape>, Tensor> known_;
};

}  // namespace ferrule::ir
