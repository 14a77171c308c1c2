#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

namespace ferrule {

using Bytes = std::span<const std::byte>;
/// Takes the next bytes of something that is being written.
using ByteSink = std::function<void(Bytes)>;

/// Bytes with what keeps them alive.
struct SharedBytes {
  Bytes bytes;
  std::shared_ptr<const void> owner;
};

inline Bytes bytes_of_text(std::string_view text) { return std::as_bytes(std::span(text)); }

inline std::string_view text_of_bytes(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace ferrule
