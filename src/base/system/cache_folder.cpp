#include "base/system/cache_folder.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "base/system/open_file.hpp"

namespace ferrule {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCachedPrefix = "ferrule-";
constexpr auto kCachedEndings = std::to_array<std::string_view>({".model", ".note", ".kernel"});

bool is_cached_file(std::string_view name) {
  const size_t end = kCachedPrefix.size() + kDigestLength;
  return name.starts_with(kCachedPrefix) &&
         name.find_first_not_of("0123456789abcdef", kCachedPrefix.size()) == end &&
         std::ranges::count(kCachedEndings, name.substr(end)) > 0;
}

// Even the smallest file takes a block.
uint64_t size_on_disk(uint64_t size) { return round_up(static_cast<int64_t>(size), 4096); }

// The time of writing stands for that of the last use, which most systems do not keep.
void mark_as_used(const fs::path& path) {
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
}

Digest seal_of(const Digest& key, std::string_view answer) {
  return digest_of(key + digest_of(answer));
}

}  // namespace

CacheFolder::CacheFolder(const fs::path& path, int64_t size_limit)
    : size_limit_(size_limit > 0 ? size_limit : std::numeric_limits<int64_t>::max()) {
  std::error_code error;
  path_ = fs::absolute(path, error);
  if (error) path_ = path;
}

fs::path CacheFolder::path_of(Kind kind, const Digest& key) const {
  return path_ / fmt::format("{}{}{}", kCachedPrefix, key, kCachedEndings[static_cast<int>(kind)]);
}

std::optional<SharedBytes> CacheFolder::map(Kind kind, const Digest& key) const {
  const fs::path path = path_of(kind, key);
  if (std::error_code ignored; !fs::exists(path, ignored)) return std::nullopt;
  const OpenFile file(path);
  require(file.has_trusted_owner(), "it belongs to another user");  // who could put anything in it
  mark_as_used(path);
  return file.map();
}

void CacheFolder::store(Kind kind, const Digest& key, size_t size,
                        const FileContents& contents) const {
  require(size_on_disk(size) <= size_limit_, "it takes {} bytes, and CACHE_SIZE_LIMIT is {}",
          size_on_disk(size), size_limit_);
  prepare_folder(path_);
  // Finding out by writing would, for a moment, leave no room for anybody.
  std::error_code error;
  const fs::space_info disk = fs::space(path_, error);
  require(error || disk.capacity == 0 || size <= disk.available,
          "it takes {} bytes, and the disk has room for {}", size, disk.available);
  replace_file(path_of(kind, key), FileUse::cached, contents);
  mark_as_used(path_of(kind, key));
}

std::optional<std::string> CacheFolder::recall(Kind kind, std::string_view question) const try {
  const Digest key = digest_of(question);
  const std::optional<SharedBytes> file = map(kind, key);
  if (!file || file->bytes.size() < kDigestLength) return std::nullopt;
  const std::string_view text = text_of_bytes(file->bytes);
  std::string answer(text.substr(kDigestLength));
  if (!text.starts_with(seal_of(key, answer))) return std::nullopt;
  return answer;
} catch (const Error&) {
  return std::nullopt;
}

void CacheFolder::remember(Kind kind, std::string_view question, std::string_view answer) const
    try {
  const Digest key = digest_of(question);
  const std::string text = seal_of(key, answer).append(answer);
  store(kind, key, text.size(), [&](const ByteSink& sink) { sink(bytes_of_text(text)); });
} catch (const Error&) {
  return;  // which only costs a later run some time
}

void CacheFolder::trim() const {
  // A draft that is being written changes far more often.
  constexpr std::chrono::hours abandoned_after(1);
  struct File {
    fs::file_time_type used;
    uint64_t size;
    fs::path path;
  };
  std::vector<File> files;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(path_, error), end; !error && entry != end;
       entry.increment(error)) {
    const bool is_cached = is_cached_file(entry->path().filename().native());
    if (!(is_cached || is_draft(entry->path())) || entry->is_symlink(ignored)) continue;
    const fs::file_time_type used = entry->last_write_time(ignored);
    const uintmax_t size = entry->file_size(ignored);
    if (ignored) continue;  // it has just gone, or is a folder
    if (is_cached) {
      files.push_back({used, size_on_disk(size), entry->path()});
    } else if (used < fs::file_time_type::clock::now() - abandoned_after) {
      fs::remove(entry->path(), ignored);
    }
  }
  std::ranges::sort(files, std::greater(), &File::used);
  uint64_t total = 0;
  for (const File& file : files) {
    total += file.size;
    if (total > size_limit_) fs::remove(file.path, ignored);
  }
}

}  // namespace ferrule
