#include "base/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/arithmetic.hpp"
#include "base/error.hpp"

namespace ferrule {
namespace {

void require_success(bool succeeded) {
  if (succeeded) return;
  if (errno == ENOENT) fail("there is no such file");
  fail("{}", std::generic_category().message(errno));
}

struct Descriptor {
  int number;

  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  require_success(file.number >= 0 && fstat(file.number, &status) == 0);
  require(!S_ISDIR(status.st_mode), "it is a folder, not a file");
  require(S_ISREG(status.st_mode), "it is not a regular file");
  if (status.st_size == 0) return;

  const auto size = static_cast<size_t>(status.st_size);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  require_success(address != MAP_FAILED);
  bytes_ = {static_cast<std::byte*>(address), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

void MappedFile::release(std::span<const std::byte> part) const {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t offset = part.data() - bytes_.data();
  const Interval pages{round_up(offset, page), (offset + std::ssize(part)) / page * page};
  if (pages.size() > 0) madvise(bytes_.data() + pages.begin, pages.size(), MADV_DONTNEED);
}

}  // namespace ferrule
