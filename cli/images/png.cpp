#include <spng.h>

#include <memory>

#include "ferrule/error.hpp"
#include "images/decoders.hpp"

namespace ferrule::cli {

Tensor decode_png(std::string_view contents) {
  const auto check = [](int status) {
    if (status != SPNG_OK) throw Error(status == SPNG_IO_EOF ? kCutShort : spng_strerror(status));
  };
  const std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)> decoder(spng_ctx_new(0), spng_ctx_free);
  // Compressed text would otherwise be unpacked to any size.
  constexpr size_t most_metadata_bytes = 256 << 20;
  check(spng_set_chunk_limits(decoder.get(), most_metadata_bytes, most_metadata_bytes));
  check(spng_set_png_buffer(decoder.get(), contents.data(), contents.size()));
  spng_ihdr header{};
  check(spng_get_ihdr(decoder.get(), &header));
  Tensor pixels = blank_picture(header.height, header.width);
  check(spng_decode_image(decoder.get(), pixels.data(), pixels.get_byte_size(), SPNG_FMT_RGB8, 0));
  return pixels;
}

}  // namespace ferrule::cli
