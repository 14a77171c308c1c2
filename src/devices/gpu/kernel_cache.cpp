#include "devices/gpu/kernel_cache.hpp"

#include "base/error.hpp"

namespace ferrule::gpu {
namespace {

/// Drivers crash on damaged binaries, but the folder gives back only what it has checked.
class KernelFile {
 public:
  KernelFile(Driver& driver, const std::string& source, const CacheFolder& folder)
      : driver_(driver), folder_(folder), question_(driver.limits().compiler + '\0' + source) {}

  /// Null if it is missing, damaged, or another kernel's.
  std::shared_ptr<const Kernel> load() const try {
    const std::optional<std::string> binary = folder_.recall(CacheFolder::Kind::kernel, question_);
    return binary ? driver_.load(bytes_of_text(*binary)) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }

  void save(const Kernel& kernel) const try {
    folder_.remember(CacheFolder::Kind::kernel, question_, text_of_bytes(kernel.binary()));
    folder_.trim();
  } catch (const Error&) {
    return;  // which only costs the next run a compilation
  }

 private:
  Driver& driver_;
  const CacheFolder& folder_;
  std::string question_;
};

}  // namespace

KernelCache::Entry& KernelCache::entry_for(const std::string& source) {
  const std::lock_guard lock(mutex_);
  return entries_[source];
}

std::shared_ptr<const Kernel> KernelCache::get(const std::string& source,
                                               const std::optional<CacheFolder>& folder) {
  Entry& entry = entry_for(source);
  const std::lock_guard lock(entry.mutex);
  if (entry.kernel && (!folder || entry.folders.contains(folder->path()))) return entry.kernel;
  if (!folder) return entry.kernel = driver_->compile(source);

  const KernelFile file(*driver_, source, *folder);
  const std::shared_ptr<const Kernel> stored = file.load();
  if (!entry.kernel) entry.kernel = stored ? stored : driver_->compile(source);
  if (!stored) file.save(*entry.kernel);
  entry.folders.insert(folder->path());
  return entry.kernel;
}

}  // namespace ferrule::gpu
