#include "formats/onnx/raw_data.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "ferrule/onnx_tensor.hpp"
#include "formats/onnx/element_types.hpp"

namespace ferrule {

static_assert(std::endian::native == std::endian::little, "raw data is copied as it is");

namespace {

// Spreads elements that follow one another from the lowest bit up, to a byte each.
template <int kBits>
void spread_to_bytes(std::span<const std::byte> packed, std::span<uint8_t> elements) {
  for (size_t i = 0; i < elements.size(); ++i) {
    const size_t first_bit = i * kBits;
    auto bits = static_cast<unsigned>(packed[first_bit / 8]);
    if (8 % kBits != 0) bits |= static_cast<unsigned>(packed[(first_bit + kBits - 1) / 8]) << 8;
    elements[i] = (bits >> (first_bit % 8)) & ((1 << kBits) - 1);
  }
}

}  // namespace

element::Type from_onnx_type(int64_t data_type) { return onnx::element_type(data_type); }

Tensor from_onnx_data(element::Type type, const Shape& shape, std::span<const std::byte> raw_data) {
  require(type != element::string, "strings cannot be raw or external data");
  const size_t size = onnx::raw_size(type, shape);
  require(raw_data.size() == size, "{} {} needs {} bytes of data, but there are {}", type, shape,
          size, raw_data.size());
  Tensor tensor(type, shape);
  if (type == element::boolean) {  // kernels rely on true being 1
    std::ranges::transform(raw_data, tensor.data<bool>(),
                           [](std::byte b) { return b != std::byte{}; });
  } else if (const int bits = bit_width(type); bits < 8) {
    const auto spread = bits == 6   ? spread_to_bytes<6>
                        : bits == 4 ? spread_to_bytes<4>
                                    : spread_to_bytes<2>;
    spread(raw_data, {static_cast<uint8_t*>(tensor.data()), tensor.get_size()});
  } else {
    std::copy_n(raw_data.data(), size, static_cast<std::byte*>(tensor.data()));
  }
  return tensor;
}

Tensor onnx::load_raw(WeightLoader& loader, element::Type type, const Shape& shape,
                      std::span<const std::byte> bytes, const WeightLoader::Source& source) {
  const bool is_as_in_memory = type != element::string && type != element::boolean &&
                               bit_width(type) >= 8 && bytes.size() == raw_size(type, shape);
  return is_as_in_memory ? loader.add(type, shape, bytes, source)
                         : loader.add(from_onnx_data(type, shape, bytes));
}

}  // namespace ferrule
