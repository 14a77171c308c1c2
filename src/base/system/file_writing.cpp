#include "base/system/file_writing.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "base/error.hpp"
#include "base/system/open_file.hpp"

namespace ferrule {
namespace {

constexpr std::string_view kDraftPrefix = ".ferrule-draft-";

/// A file that vanishes unless it is published.
class Draft {
 public:
  Draft(const std::filesystem::path& folder, mode_t mode)
      // Random, since processes in different containers can have the same number.
      : name_(folder / fmt::format("{}{:08x}", kDraftPrefix, std::random_device()())),
        file_(create(folder, mode)) {
    require_system_call(descriptor() >= 0);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (has_name_) unlink(name_.c_str());
  }

  int descriptor() const { return file_.number(); }

  void append(Bytes bytes) {
    // Past this limit a write would raise a signal that ends the process.
    rlimit limit{};
    size_ += bytes.size();
    require(getrlimit(RLIMIT_FSIZE, &limit) != 0 || size_ <= limit.rlim_cur,
            "it is larger than this process may write");
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor(), bytes.data(), bytes.size()));
      require_system_call(count >= 0);
      bytes = bytes.subspan(count);
    }
  }

  // A link cannot replace a file, so there are two steps.
  void publish(const std::filesystem::path& path) {
    if (!has_name_) {
      const std::string handle = fmt::format("{}/{}", kHandles, descriptor());
      has_name_ = linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) == 0;
    }
    require_system_call(has_name_ && std::rename(name_.c_str(), path.c_str()) == 0);
    has_name_ = false;
  }

 private:
  static constexpr const char* kHandles = "/proc/self/fd";

  // NFS has no files without names, and without /proc one could never be given a name.
  int create(const std::filesystem::path& folder, mode_t mode) {
    constexpr int flags = O_WRONLY | O_CLOEXEC;
    int number = access(kHandles, X_OK) == 0 ? open(folder.c_str(), flags | O_TMPFILE, mode) : -1;
    if (number >= 0) return number;
    number = open(name_.c_str(), flags | O_CREAT | O_EXCL, mode);
    has_name_ = number >= 0;
    return number;
  }

  std::filesystem::path name_;
  bool has_name_ = false;
  FileDescriptor file_;
  size_t size_ = 0;
};

void replace_kept_file(const std::filesystem::path& given, const FileContents& contents) {
  std::error_code error;
  std::filesystem::path path = std::filesystem::absolute(given, error);
  if (!error) path = std::filesystem::weakly_canonical(path, error);
  require(!error, "{}", error.message());
  require(std::filesystem::is_directory(path.parent_path(), error), "there is no such folder");
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  require(!exists || S_ISREG(old.st_mode), "it is not a regular file");
  require_system_call(!exists || access(path.c_str(), W_OK) == 0);

  Draft draft(path.parent_path(), exists ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (exists) {
    // What was for the old file's group must not go to another.
    const bool has_group = fchown(draft.descriptor(), static_cast<uid_t>(-1), old.st_gid) == 0;
    fchmod(draft.descriptor(), old.st_mode & (has_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
  }
  contents([&](Bytes bytes) { draft.append(bytes); });
  require_system_call(fsync(draft.descriptor()) == 0);
  draft.publish(path);
  const FileDescriptor folder(open(path.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  fsync(folder.number());  // for the name; not every file system can
}

}  // namespace

void prepare_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error = {errno, std::generic_category()};
  require(!error, "{}", error.message());
}

void replace_file(const std::filesystem::path& path, FileUse use, const FileContents& contents) {
  if (use == FileUse::kept) return replace_kept_file(path, contents);
  Draft draft(path.has_parent_path() ? path.parent_path() : ".", S_IRUSR);
  contents([&](Bytes bytes) { draft.append(bytes); });
  draft.publish(path);
}

bool is_draft(const std::filesystem::path& path) {
  return path.filename().native().starts_with(kDraftPrefix);
}

}  // namespace ferrule
