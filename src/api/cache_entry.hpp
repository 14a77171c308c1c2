#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "base/system/cache_folder.hpp"
#include "formats/stored/stored_model.hpp"

namespace ferrule {

/// The place in a cache folder of one model, for one build, machine and kind of arithmetic.
class CacheEntry {
 public:
  /// `identity` has all that the entry depends on.
  CacheEntry(CacheFolder folder, AnyMap identity);

  std::filesystem::path path() const { return folder_.path_of(CacheFolder::Kind::model, key_); }
  /// None if there is no entry. Throws, saying why, if there is one that cannot be used.
  std::optional<stored::StoredModel> open();
  /// Writes or replaces the entry, and evicts others to make up for it. Throws the cause of a
  /// failure. Those who have the old one open keep it.
  void write(stored::StoredModel model);
  /// Writes it again if the weights have been packed in new forms since it was opened or written.
  /// That takes one load if not.
  void add_new_forms();

 private:
  CacheFolder folder_;
  AnyMap identity_;
  Digest key_;

  std::atomic<int64_t> forms_seen_ = 0;  // of `WeightBlock::forms_added`
  std::mutex mutex_;
  stored::StoredModel model_;
  std::vector<Tensor> weights_;
  size_t form_count_ = 0;
};

}  // namespace ferrule
