#include "npz.hpp"

#include <fmt/core.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <deque>
#include <map>
#include <memory>
#include <tuple>

#include "ferrule/error.hpp"
#include "files.hpp"
#include "npy.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

constexpr std::string_view kEntrySuffix = ".npy";
// Far more than a model has inputs.
constexpr zip_int64_t kMostEntries = 1 << 16;
// An entry's name has under 64 KiB, and escaping can triple it.
constexpr size_t kLongestKey = 20'000;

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

size_t declared_size(const Archive& archive, zip_uint64_t index) {
  zip_stat_t status;
  check(archive, zip_stat_index(archive.get(), index, 0, &status) == 0);
  return status.size;
}

// A file can unpack to a thousand times its size and more, so this comes before any of it does.
void check_sizes(const Archive& archive) {
  const zip_int64_t count = zip_get_num_entries(archive.get(), 0);
  if (count > kMostEntries)
    throw Error(fmt::format("its {} entries are past the limit of {}", count, kMostEntries));
  size_t total = 0;
  for (zip_int64_t index = 0; index < count; ++index) {
    const size_t size = declared_size(archive, index);
    require_room_to_read(size);
    require_room_to_read(total += size);
  }
}

// Reading to the end makes libzip verify the checksum.
std::string read_entry(const Archive& archive, zip_uint64_t index) {
  const Entry entry(zip_fopen_index(archive.get(), index, 0), zip_fclose);
  check(archive, entry != nullptr);
  std::string contents;
  std::array<char, kLongestNpyHeader> block{};
  size_t most = declared_size(archive, index);
  while (const zip_int64_t count = zip_fread(entry.get(), block.data(), block.size())) {
    if (count < 0) throw Error(zip_file_strerror(entry.get()));
    if (contents.empty()) most = std::min(most, npy_file_size({block.data(), size_t(count)}));
    contents.append(block.data(), count);
    if (contents.size() > most) throw Error("it is longer than its headers say");
  }
  return contents;
}

/// Whether unzipping it stays within the folder, on any system.
bool is_plain_path(std::string_view name) {
  return std::ranges::none_of(split(std::string(name) + '/', '/'), [](const std::string& part) {
    return part.empty() || part == "." || part == ".." || part.ends_with(':');
  });
}

/// For each array. A number never takes the key that another array has of its own.
std::vector<std::string> distinct_keys(const std::vector<NamedTensor>& arrays) {
  std::vector<std::string> keys;
  std::map<std::string, int> copies;
  for (const NamedTensor& array : arrays) copies[keys.emplace_back(npz_key(array.name))] = 0;
  for (std::string& key : keys) {
    int& count = copies[key];
    if (++count == 1) continue;
    while (!copies.emplace(fmt::format("{}_{}", key, count), 1).second) ++count;
    key += fmt::format("_{}", count);
  }
  return keys;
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
  check_sizes(archive);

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

std::string npz_key(std::string_view name) {
  const std::string text = shortened(name, kLongestKey);
  const bool keeps_slashes = is_plain_path(text), is_printable = printable(text) == text;
  const auto is_digit = [&](size_t i) {
    return i < text.size() && std::isxdigit(static_cast<unsigned char>(text[i])) != 0;
  };
  std::string key;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    // NumPy would take the key "a.npy" for the entry of the array "a".
    const bool is_escaped = byte == '\\' || (byte == '/' && !keeps_slashes) ||
                            (!is_printable && (byte < ' ' || byte > '~')) ||
                            (byte == '%' && is_digit(i + 1) && is_digit(i + 2)) ||
                            std::string_view(text).substr(i) == kEntrySuffix;
    key += is_escaped ? fmt::format("%{:02X}", byte) : std::string(1, text[i]);
  }
  return key;
}

void write_npz(const std::filesystem::path& file, const std::vector<NamedTensor>& arrays) {
  std::deque<std::string> entries;
  OpenError error;
  Archive archive = open_archive(zip_source_file_create(file.c_str(), 0, -1, &error),
                                 ZIP_CREATE | ZIP_TRUNCATE, error);
  const std::vector<std::string> keys = distinct_keys(arrays);
  for (size_t i = 0; i < arrays.size(); ++i) {
    add_entry(archive, keys[i] + std::string(kEntrySuffix),
              entries.emplace_back(encode_npy(arrays[i].tensor)));
  }
  // libzip writes a temporary file and renames it. A close that succeeds also frees the archive.
  check(archive, zip_close(archive.get()) == 0);
  std::ignore = archive.release();
}

}  // namespace ferrule::cli
