#include "formats/stored/container.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <istream>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "base/system/bulk_work.hpp"
#include "base/system/memory.hpp"

namespace ferrule::stored {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are stored as they are");

constexpr std::string_view kMagic = "\211FERRULE";
constexpr uint64_t kVersion = 1;

// These belong to the format, whatever the machine's own sizes are.
constexpr int64_t kSmallAlignment = 64;
constexpr int64_t kLargeAlignment = 4096;
/// From here on, padding to a page adds at most a sixteenth.
constexpr size_t kLargeBlob = 16 * kLargeAlignment;
/// Each has a checksum. Written whole, one can be a huge page in the system's cache of files.
constexpr int64_t kChunk = int64_t{2} << 20;

/// In every version the magic, the version and the checksum are where they are here.
struct Header {
  std::array<char, kMagic.size()> magic{};
  uint64_t version = kVersion;
  int64_t manifest_size = 0;
  int64_t graph_size = 0;
  int64_t blobs_size = 0;
  uint64_t checksum = 0;

  Header() = default;
  Header(size_t manifest, size_t graph, size_t blobs)
      : manifest_size(static_cast<int64_t>(manifest)),
        graph_size(static_cast<int64_t>(graph)),
        blobs_size(static_cast<int64_t>(blobs)) {
    kMagic.copy(magic.data(), magic.size());
    checksum = right_checksum();
  }

  Bytes bytes() const { return std::as_bytes(std::span(this, 1)); }
  uint64_t right_checksum() const { return checksum_of(bytes().first(offsetof(Header, checksum))); }

  int64_t graph_start() const { return int64_t{sizeof(Header)} + manifest_size; }
  int64_t blobs_start() const { return round_up(graph_start() + graph_size, kLargeAlignment); }
  int64_t checksums_start() const { return blobs_start() + blobs_size; }
  int64_t chunks() const { return ceil_div(checksums_start(), kChunk); }
  size_t file_size() const { return checksums_start() + chunks() * sizeof(uint64_t); }
};

static_assert(sizeof(Header) == kHeaderSize);

Header read_header(Bytes start) {
  require(!start.empty(), "it is empty");
  require(kMagic.starts_with(text_of_bytes(start).substr(0, kMagic.size())),
          "it is not a model that Ferrule exported, or its start is damaged");
  Header header;
  require(start.size() >= sizeof header, "it is truncated: it has only {} bytes", start.size());
  std::memcpy(&header, start.data(), sizeof header);
  require(header.checksum == header.right_checksum() && header.version > 0,
          "it is damaged: its header does not match its checksum");
  require(header.version <= kVersion,
          "it has version {} of the format, and needs a newer Ferrule: this one reads up to {}",
          header.version, kVersion);
  for (const int64_t size : {header.manifest_size, header.graph_size, header.blobs_size})
    require(size >= 0 && size < int64_t{1} << 56, "it is damaged: a part has {} bytes", size);
  return header;
}

void verify_chunks(const Header& header, Bytes file) {
  const Bytes checked = file.first(header.checksums_start());
  share_bulk_work(checked.size(), header.chunks(), [&](int64_t index) {
    const int64_t start = index * kChunk;
    const Bytes chunk = checked.subspan(start, std::min(kChunk, std::ssize(checked) - start));
    uint64_t expected = 0;
    std::memcpy(&expected, &file[checked.size() + index * sizeof expected], sizeof expected);
    require(checksum_of(chunk) == expected,
            "it is damaged: the {} bytes from offset {} do not match their checksum", chunk.size(),
            start);
  });
}

/// Passes on what it is given a chunk at a time, and then the chunks' checksums.
class ChunkWriter {
 public:
  explicit ChunkWriter(const ByteSink& sink) : sink_(sink) { chunk_.reserve(kChunk); }

  /// Zeros fill the gap up to `offset`, which is less than a page.
  void put(size_t offset, Bytes bytes) {
    static constexpr std::array<std::byte, kLargeAlignment> zeros{};
    append(std::span(zeros).first(offset - checksums_.size() * kChunk - chunk_.size()));
    append(bytes);
  }

  void finish() {
    if (!chunk_.empty()) flush();
    sink_(std::as_bytes(std::span(checksums_)));
  }

 private:
  void append(Bytes bytes) {
    while (!bytes.empty()) {
      const Bytes part = bytes.first(std::min(bytes.size(), kChunk - chunk_.size()));
      chunk_.insert(chunk_.end(), part.begin(), part.end());
      bytes = bytes.subspan(part.size());
      if (chunk_.size() == kChunk) flush();
    }
  }

  void flush() {
    checksums_.push_back(checksum_of(chunk_));
    sink_(chunk_);
    chunk_.clear();
  }

  const ByteSink& sink_;
  std::vector<std::byte> chunk_;
  std::vector<uint64_t> checksums_;
};

}  // namespace

Extent ContainerWriter::add_blob(size_t length, std::function<SharedBytes()> fetch) {
  const int64_t alignment = length >= kLargeBlob ? kLargeAlignment : kSmallAlignment;
  const Extent extent{static_cast<size_t>(round_up(static_cast<int64_t>(blob_bytes_), alignment)),
                      length};
  blobs_.push_back({extent, std::move(fetch)});
  blob_bytes_ = extent.offset + length;
  return extent;
}

size_t ContainerWriter::size() const {
  return Header(manifest.dump().size(), graph.size(), blob_bytes_).file_size();
}

void ContainerWriter::write(const ByteSink& sink) const {
  const std::string text = manifest.dump();
  const Header header(text.size(), graph.size(), blob_bytes_);
  ChunkWriter file(sink);
  file.put(0, header.bytes());
  file.put(sizeof header, bytes_of_text(text));
  file.put(header.graph_start(), bytes_of_text(graph));
  file.put(header.blobs_start(), {});
  for (const Blob& blob : blobs_) {
    const SharedBytes held = blob.fetch();
    require(held.bytes.size() == blob.extent.length, "a blob of {} bytes now has {}",
            blob.extent.length, held.bytes.size());
    file.put(header.blobs_start() + blob.extent.offset, held.bytes);
  }
  file.finish();
}

Digest ContainerWriter::digest() const {
  const std::string text = manifest.dump();
  std::vector<Bytes> parts{bytes_of_text(text), bytes_of_text(graph)};
  std::vector<SharedBytes> held;
  held.reserve(blobs_.size());
  for (const Blob& blob : blobs_) parts.push_back(held.emplace_back(blob.fetch()).bytes);
  return digest_of_parts(parts);
}

Container::Container(SharedBytes file) : file_(std::move(file)) {
  const Bytes bytes = file_.bytes;
  const Header header = read_header(bytes);
  require(bytes.size() >= header.file_size(), "it is truncated: it has {} of its {} bytes",
          bytes.size(), header.file_size());
  require(bytes.size() == header.file_size(), "it is damaged: {} bytes follow its end",
          bytes.size() - header.file_size());
  verify_chunks(header, bytes);
  const std::string_view text = text_of_bytes(bytes.subspan(sizeof header, header.manifest_size));
  manifest_ = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  require(manifest_.is_object(), "it is damaged: its manifest is not a JSON object");
  graph_ = bytes.subspan(header.graph_start(), header.graph_size);
  blobs_ = bytes.subspan(header.blobs_start(), header.blobs_size);
}

SharedBytes Container::take_blob(Extent extent) {
  require(extent.offset <= blobs_.size() && extent.length <= blobs_.size() - extent.offset &&
              extent.offset % kSmallAlignment == 0,
          "there is no blob of {} bytes at offset {}", extent.length, extent.offset);
  if (extent.length > 0) {
    const auto own = taken_.emplace(extent.offset, extent.length).first;
    const auto reaches_next = [&](auto blob) {
      return std::next(blob) != taken_.end() && blob->first + blob->second > std::next(blob)->first;
    };
    require(own->second == extent.length && !reaches_next(own) &&
                (own == taken_.begin() || !reaches_next(std::prev(own))),
            "it is damaged: the blob of {} bytes at offset {} overlaps another", extent.length,
            extent.offset);
  }
  return {blobs_.subspan(extent.offset, extent.length), file_.owner};
}

bool has_magic(Bytes start) { return text_of_bytes(start).starts_with(kMagic); }

void require_header(Bytes start) { read_header(start); }

SharedBytes read_container(std::istream& stream) {
  require(stream.good(), "the stream is not open, or has failed or ended");
  const auto read = [&](std::byte* into, size_t size) -> size_t {
    stream.read(reinterpret_cast<char*>(into), static_cast<std::streamsize>(size));
    return stream.gcount();
  };
  std::array<std::byte, kHeaderSize> start{};
  const size_t size = read_header({start.data(), read(start.data(), start.size())}).file_size();
  const std::shared_ptr<std::byte> block = allocate_pages(size);
  std::byte* rest = std::ranges::copy(start, block.get()).out;
  return {{block.get(), start.size() + read(rest, size - start.size())}, block};
}

}  // namespace ferrule::stored
