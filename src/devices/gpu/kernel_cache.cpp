#include "devices/gpu/kernel_cache.hpp"

#include "base/error.hpp"
#include "base/file_writing.hpp"
#include "base/mapped_file.hpp"

namespace ferrule::gpu {
namespace {

constexpr size_t kDigestLength = 16;

// FNV-1a, which unlike std::hash is the same in every build.
std::string digest_of(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return fmt::format("{:0{}x}", hash, kDigestLength);
}

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Holds the compiler's description and the source in full, then the binary's digest, then the
/// binary. Drivers crash on damaged binaries, so all of it is checked first.
class KernelFile {
 public:
  KernelFile(Driver& driver, const std::string& source, const std::filesystem::path& folder)
      : driver_(driver),
        heading_(fmt::format("Ferrule kernel 1\n{}\n{}{}", driver.limits().compiler, source, '\0')),
        path_(folder / (digest_of(heading_) + ".kernel")) {}

  /// Null if it is missing, damaged, or another kernel's.
  std::shared_ptr<const Kernel> load() const {
    try {
      const MappedFile file(path_);
      const std::string_view text = as_text(file.bytes());
      const size_t start = heading_.size() + kDigestLength;
      if (text.size() <= start || !text.starts_with(heading_ + digest_of(text.substr(start))))
        return nullptr;
      return driver_.load(file.bytes().subspan(start));
    } catch (const Error&) {
      return nullptr;
    }
  }

  void save(const Kernel& kernel) const {
    try {
      const std::vector<std::byte> binary = kernel.binary();
      replace_file(path_, (heading_ + digest_of(as_text(binary))).append(as_text(binary)));
    } catch (const Error&) {
      return;  // which only costs the next run a compilation
    }
  }

 private:
  Driver& driver_;
  std::string heading_;
  std::filesystem::path path_;
};

}  // namespace

KernelCache::Entry& KernelCache::entry_for(const std::string& source) {
  const std::lock_guard lock(mutex_);
  return entries_[source];
}

std::shared_ptr<const Kernel> KernelCache::get(const std::string& source,
                                               const std::filesystem::path& folder) {
  Entry& entry = entry_for(source);
  const std::lock_guard lock(entry.mutex);
  if (entry.kernel && (folder.empty() || entry.folders.contains(folder))) return entry.kernel;
  if (folder.empty()) return entry.kernel = driver_->compile(source);

  const KernelFile file(*driver_, source, folder);
  const std::shared_ptr<const Kernel> stored = file.load();
  if (!entry.kernel) entry.kernel = stored ? stored : driver_->compile(source);
  if (!stored) file.save(*entry.kernel);
  entry.folders.insert(folder);
  return entry.kernel;
}

}  // namespace ferrule::gpu
