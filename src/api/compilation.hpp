#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/system/open_file.hpp"
#include "runtime/device.hpp"

namespace ferrule {

class CacheEntry;

/// A model to compile, which the cache may save from being read.
struct ModelInput {
  /// Nothing for a `Model`.
  std::variant<std::monostate, std::filesystem::path, Bytes> place;
  /// It logs each file that it reads, the model's own first.
  std::function<std::shared_ptr<const Model>(FileLog&)> read;
};

struct Compiled {
  Model model;  // as it was when it was compiled
  Config config;
  std::unique_ptr<Executable> executable;

  bool is_from_cache = false;
  /// Of the cache and of an export's settings, beside what the device says.
  std::vector<std::string> remarks;
  std::vector<std::string> warnings;
  std::shared_ptr<CacheEntry> cache_entry = {};

  /// After an inference, which may have packed weights for its shapes. A failure is logged.
  void update_cache() const noexcept;
};

/// By way of the model cache, if the device has one. `config` is the user's, for no device yet.
Compiled compile_input(const ModelInput& input, DeviceRegistry& devices, const std::string& device,
                       const Config& config);

}  // namespace ferrule
