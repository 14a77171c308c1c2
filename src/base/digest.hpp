#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.hpp"

// XXH3 tells accidents apart. It is no defence against someone who makes collisions on purpose.
namespace ferrule {

class OpenFile;

/// XXH3's 64 bits, with no seed.
uint64_t checksum_of(Bytes bytes);

/// 128 bits that stand for some contents, in hexadecimal. They may differ between releases.
using Digest = std::string;
inline constexpr size_t kDigestLength = 32;

Digest digest_of(std::string_view text);
/// These two take several cores if there is much to read.
Digest digest_of_parts(const std::vector<Bytes>& parts);
Digest digest_of_file(const OpenFile& file);

}  // namespace ferrule
