#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/system/cache_folder.hpp"
#include "base/system/open_file.hpp"
#include "config/config.hpp"
#include "ferrule/model.hpp"

namespace ferrule {

/// All that it takes to find a model's cache entry.
struct Fingerprint {
  /// Of the model as it was read, and so right whatever happened to its files meanwhile.
  Digest digest;
  std::vector<GivenSection> exported_settings;

  /// Reads all of its weights.
  static Fingerprint of(const Model& model);
};

/// Notes in a cache folder, which give a model's fingerprint without reading the model:
///
///     a file's identity                      -> the digest of its bytes
///     the model file's name and digest       -> the names of the other files that it needs
///     that, and the digests of those files   -> the fingerprint
///
/// One that is missing or damaged only costs time.
class FingerprintNotes {
 public:
  explicit FingerprintNotes(CacheFolder folder);

  std::optional<Fingerprint> recall(const std::filesystem::path& model);
  /// Unless a file has changed since it was logged, or so shortly before that it might have. The
  /// first in the log is the model's own.
  void remember(const FileLog& log, const Fingerprint& fingerprint);

  /// The same for a model that is no file, by the digest of its bytes.
  std::optional<Fingerprint> recall_bytes(const Digest& contents) const;
  void remember_bytes(const Digest& contents, const Fingerprint& fingerprint);

  bool has_written() const { return has_written_; }

 private:
  Digest digest_of(const OpenFile& file);
  std::optional<std::string> read(std::string_view topic, const std::string& subject) const;
  void write(std::string_view topic, const std::string& subject, const std::string& answer);

  CacheFolder folder_;
  /// Another build may read a file otherwise.
  std::string build_;
  bool has_written_ = false;
};

}  // namespace ferrule
