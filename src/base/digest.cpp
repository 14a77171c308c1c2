#include "base/digest.hpp"

#include <fmt/format.h>
#include <xxhash.h>
// It replaces the functions by ones that choose the CPU's widest vectors, where xxHash has those.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/system/bulk_work.hpp"
#include "base/system/memory.hpp"
#include "base/system/open_file.hpp"

namespace ferrule {
namespace {

// A piece that is read from a file is still in the level-2 cache when it is hashed.
constexpr size_t kHashedPiece = 256 << 10;

XXH128_hash_t wide_hash(Bytes bytes) { return XXH3_128bits(bytes.data(), bytes.size()); }

Digest digest_of_hashes(const std::vector<XXH128_hash_t>& hashes) {
  return digest_of(text_of_bytes(std::as_bytes(std::span(hashes))));
}

}  // namespace

uint64_t checksum_of(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Digest digest_of(std::string_view text) {
  const XXH128_hash_t hash = wide_hash(bytes_of_text(text));
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

Digest digest_of_parts(const std::vector<Bytes>& parts) {
  std::vector<Bytes> pieces;
  size_t total = 0;
  for (const Bytes part : parts) {
    total += part.size();
    // The last piece is short, or empty, and so marks where the part ends.
    for (size_t offset = 0; offset <= part.size(); offset += kHashedPiece)
      pieces.push_back(part.subspan(offset, std::min(kHashedPiece, part.size() - offset)));
  }
  std::vector<XXH128_hash_t> hashes(pieces.size());
  share_bulk_work(total, std::ssize(pieces), [&](int64_t i) { hashes[i] = wide_hash(pieces[i]); });
  return digest_of_hashes(hashes);
}

// A mapping would crash if the file were truncated meanwhile, and count as the process's memory.
Digest digest_of_file(const OpenFile& file) {
  constexpr int64_t pieces_in_a_task = 16;  // which share a buffer
  std::vector<XXH128_hash_t> hashes(ceil_div(static_cast<int64_t>(file.size()), kHashedPiece));
  const int64_t tasks = ceil_div(std::ssize(hashes), pieces_in_a_task);
  share_bulk_work(file.size(), tasks, [&](int64_t task) {
    const std::shared_ptr<std::byte> buffer = allocate(kHashedPiece);
    const Interval pieces = even_part(std::ssize(hashes), tasks, task);
    for (int64_t i = pieces.begin; i < pieces.end; ++i) {
      const size_t offset = i * kHashedPiece;
      const std::span piece(buffer.get(), std::min(kHashedPiece, file.size() - offset));
      file.read(offset, piece);
      hashes[i] = wide_hash(piece);
    }
  });
  return digest_of_hashes(hashes);
}

}  // namespace ferrule
