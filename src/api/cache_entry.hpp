#pragma once

#include <memory>
#include <optional>

#include "base/cache_folder.hpp"
#include "formats/stored/stored_model.hpp"

namespace ferrule {

/// The place in a cache folder of one model, for one build, machine and kind of arithmetic. It may
/// be kept, to write the entry again later.
class CacheEntry {
 public:
  struct Contents {
    /// The verified mapping, in which the model's weights lie.
    std::shared_ptr<const stored::Container> container;
    stored::StoredModel model;
  };

  /// `identity` has all that the entry depends on.
  CacheEntry(CacheFolder folder, AnyMap identity);

  std::filesystem::path path() const { return folder_.path_of(CacheFolder::Kind::model, key_); }
  /// None if there is no entry. Throws, saying why, if there is one that cannot be used.
  std::optional<Contents> open() const;
  /// Writes or replaces the entry, and evicts others to make up for it. Throws the cause of a
  /// failure. Those who have the old one open keep it.
  void write(const stored::StoredModel& model) const;

 private:
  CacheFolder folder_;
  AnyMap identity_;
  Digest key_;
};

}  // namespace ferrule
