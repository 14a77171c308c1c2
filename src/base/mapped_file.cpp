#include "base/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.hpp"

namespace ferrule {
namespace {

void require_success(bool succeeded) {
  if (succeeded) return;
  if (errno == ENOENT) fail("there is no such file");
  fail("{}", std::generic_category().message(errno));
}

}  // namespace

MappedFile::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
MappedFile::MappedFile(const std::filesystem::path& path)
    : file_{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)} {
  struct stat status{};
  require_success(file_.number >= 0 && fstat(file_.number, &status) == 0);
  require(!S_ISDIR(status.st_mode), "it is a folder, not a file");
  require(S_ISREG(status.st_mode), "it is not a regular file");
  if (status.st_size == 0) return;

  const auto size = static_cast<size_t>(status.st_size);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file_.number, 0);
  require_success(address != MAP_FAILED);
  bytes_ = {static_cast<std::byte*>(address), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

bool MappedFile::read(std::span<const std::byte> part, std::byte* destination) const {
  while (!part.empty()) {
    const ssize_t count =
        pread(file_.number, destination, part.size(), part.data() - bytes_.data());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    part = part.subspan(count);
    destination += count;
  }
  return true;
}

}  // namespace ferrule
