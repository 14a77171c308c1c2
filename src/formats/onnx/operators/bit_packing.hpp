#pragma once

#include <functional>

#include "graph/graph.hpp"

namespace ferrule::onnx {

/// Gives the number at a position in a byte.
using ByteDecoder = std::function<float(int byte, int position)>;

/// Replaces each byte with `count` elements of f32, so the last axis grows by that factor.
Value decode_bytes(Value bytes, int count, const ByteDecoder& decode);
/// The same for unsigned numbers of 1, 2, 4 or 8 bits, the lowest in a byte first.
Value unpack_bytes(Value bytes, int bits);
/// Makes each run of `count` digits on the last axis into one i64, the lowest digit first. The last
/// run is filled up with zeros.
Value join_digits(Value digits, int64_t radix, int64_t count);

}  // namespace ferrule::onnx
