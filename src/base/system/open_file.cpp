#include "base/system/open_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "base/system/bulk_work.hpp"
#include "base/system/memory.hpp"

namespace ferrule {
namespace {

FileIdentity identity_in(const struct stat& status) {
  const auto time = [](const timespec& stamp) {
    return std::chrono::seconds(stamp.tv_sec) + std::chrono::nanoseconds(stamp.tv_nsec);
  };
  return {status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size), time(status.st_mtim),
          time(status.st_ctim)};
}

}  // namespace

void require_system_call(bool succeeded) {
  if (succeeded) return;
  if (errno == ENOENT) fail("there is no such file");
  fail("{}", std::generic_category().message(errno));
}

void FileLog::add(const std::filesystem::path& path) {
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  entries.push_back({path, exists ? std::optional(identity_in(status)) : std::nullopt});
}

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
OpenFile::OpenFile(const std::filesystem::path& path)
    : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  require_system_call(descriptor() >= 0 && fstat(descriptor(), &status) == 0);
  require(!S_ISDIR(status.st_mode), "it is a folder, not a file");
  require(S_ISREG(status.st_mode), "it is not a regular file");
  size_ = status.st_size;
  has_trusted_owner_ = status.st_uid == geteuid() || status.st_uid == 0;
}

FileIdentity OpenFile::identity() const {
  struct stat status{};
  require_system_call(fstat(descriptor(), &status) == 0);
  return identity_in(status);
}

void OpenFile::read(size_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pread(descriptor(), into.data(), into.size(), static_cast<off_t>(offset)));
    require_system_call(count >= 0);
    require(count > 0, "it was truncated while it was read");
    offset += count;
    into = into.subspan(count);
  }
}

SharedBytes OpenFile::copy() const {
  const std::shared_ptr<std::byte> block = allocate_pages(size_);
  share_bulk_work(size_, ceil_div(static_cast<int64_t>(size_), kHugePage), [&](int64_t page) {
    const size_t offset = page * kHugePage;
    read(offset, {block.get() + offset, std::min(kHugePage, size_ - offset)});
  });
  return {{block.get(), size_}, block};
}

SharedBytes OpenFile::map() const {
  if (size_ == 0) return {};
  void* address = mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor(), 0);
  require_system_call(address != MAP_FAILED);
  return {{static_cast<const std::byte*>(address), size_},
          std::shared_ptr<void>(address, [size = size_](void* start) { munmap(start, size); })};
}

// The system notes only the first write to a page since it was last saved.
void OpenFile::flush() const { fdatasync(descriptor()); }

}  // namespace ferrule
