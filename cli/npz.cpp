#include "npz.hpp"

#include <fmt/core.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <tuple>

#include "ferrule/error.hpp"
#include "npy.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

constexpr std::string_view kEntrySuffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Entry = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

/// Where libzip reports a failure that has no archive yet.
struct OpenError : zip_error_t {
  OpenError() : zip_error_t() { zip_error_init(this); }
  OpenError(const OpenError&) = delete;
  OpenError& operator=(const OpenError&) = delete;
  ~OpenError() { zip_error_fini(this); }
};

Archive open_archive(zip_source_t* source, int flags, OpenError& error) {
  Archive archive(source ? zip_open_from_source(source, flags, &error) : nullptr, zip_discard);
  if (!archive) {
    zip_source_free(source);
    throw Error(zip_error_strerror(&error));
  }
  return archive;
}

void check(const Archive& archive, bool succeeded) {
  if (!succeeded) throw Error(zip_strerror(archive.get()));
}

// Reading to the end, not to the declared size, makes libzip verify the checksum.
std::string read_entry(const Archive& archive, zip_uint64_t index) {
  const Entry entry(zip_fopen_index(archive.get(), index, 0), zip_fclose);
  check(archive, entry != nullptr);
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (const zip_int64_t count = zip_fread(entry.get(), block.data(), block.size())) {
    if (count < 0) throw Error(zip_file_strerror(entry.get()));
    contents.append(block.data(), count);
  }
  return contents;
}

std::string unused_entry_name(const Archive& archive, std::string_view name) {
  std::string stem = printable(name);
  std::ranges::replace_if(stem, [](char c) { return c == '/' || c == '\\'; }, '_');
  std::string entry = fmt::format("{}{}", stem, kEntrySuffix);
  for (int copy = 2; zip_name_locate(archive.get(), entry.c_str(), 0) >= 0; ++copy) {
    entry = fmt::format("{}_{}{}", stem, copy, kEntrySuffix);
  }
  return entry;
}

/// `contents` must last until the archive is closed.
void add_entry(const Archive& archive, const std::string& name, std::string_view contents) {
  zip_source_t* source = zip_source_buffer(archive.get(), contents.data(), contents.size(), 0);
  check(archive, source != nullptr);
  const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) zip_source_free(source);
  check(archive,
        index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
}

}  // namespace

bool is_npz(std::string_view contents) { return contents.starts_with("PK"); }

std::vector<NamedTensor> decode_npz(std::string_view contents) {
  OpenError error;
  const Archive archive = open_archive(
      zip_source_buffer_create(contents.data(), contents.size(), 0, &error), ZIP_RDONLY, error);

  std::vector<NamedTensor> arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* entry_name = zip_get_name(archive.get(), index, 0);
    check(archive, entry_name != nullptr);
    std::string_view name = entry_name;
    if (name.ends_with(kEntrySuffix)) name.remove_suffix(kEntrySuffix.size());
    try {
      arrays.push_back({std::string(name), decode_npy(read_entry(archive, index))});
    } catch (const Error& cause) {
      throw Error(fmt::format("entry '{}': {}", name, cause.what()));
    }
  }
  return arrays;
}

void write_npz(const std::filesystem::path& file, const std::vector<NamedTensor>& arrays) {
  std::deque<std::string> entries;
  OpenError error;
  Archive archive = open_archive(zip_source_file_create(file.c_str(), 0, -1, &error),
                                 ZIP_CREATE | ZIP_TRUNCATE, error);
  for (const auto& [name, tensor] : arrays) {
    add_entry(archive, unused_entry_name(archive, name), entries.emplace_back(encode_npy(tensor)));
  }
  // libzip writes a temporary file and renames it. A close that succeeds also frees the archive.
  check(archive, zip_close(archive.get()) == 0);
  std::ignore = archive.release();
}

}  // namespace ferrule::cli
