#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/bytes.hpp"

// Errors give the cause alone; the caller knows what the file is for.
namespace ferrule {

/// Throws what `errno` says, unless a system call succeeded.
void require_system_call(bool succeeded);

/// What the system tells of a file without reading it. A write or a replacement changes it, unless
/// that comes within one tick of the file system's clock after the one before.
struct FileIdentity {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  std::chrono::nanoseconds modified{};
  /// Of the status, which unlike `modified` no program can set.
  std::chrono::nanoseconds changed{};

  bool operator==(const FileIdentity&) const = default;
};

/// The files that a model is read from, as they were just before.
struct FileLog {
  struct Entry {
    std::filesystem::path path;
    /// None if it was missing.
    std::optional<FileIdentity> identity;
  };

  /// A reader calls this before it opens each file.
  void add(const std::filesystem::path& path);

  std::chrono::system_clock::time_point start = std::chrono::system_clock::now();
  std::vector<Entry> entries;
};

/// Closes a file descriptor, unless it is negative.
class FileDescriptor {
 public:
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor();

  int number() const { return number_; }

 private:
  int number_;
};

/// A regular file, open for reading.
class OpenFile {
 public:
  explicit OpenFile(const std::filesystem::path& path);

  int descriptor() const { return file_.number(); }
  /// When it was opened.
  size_t size() const { return size_; }
  /// Now.
  FileIdentity identity() const;
  /// It belongs to this user or to root.
  bool has_trusted_owner() const { return has_trusted_owner_; }

  /// Throws if the file ends first.
  void read(size_t offset, std::span<std::byte> into) const;
  /// All of it in memory of its own, which starts on a page. Large files are read on several cores.
  SharedBytes copy() const;
  /// Its pages, shared with all who map it. Reading them crashes if the file is cut short.
  SharedBytes map() const;
  /// After this, a write through somebody's older mapping changes the identity too.
  void flush() const;

 private:
  FileDescriptor file_;
  size_t size_ = 0;
  bool has_trusted_owner_ = false;
};

}  // namespace ferrule
