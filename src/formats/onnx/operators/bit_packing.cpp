#include "formats/onnx/operators/bit_packing.hpp"

#include <bit>
#include <numeric>

#include "formats/onnx/element_types.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "formats/onnx/operators/quantization.hpp"

namespace ferrule::onnx {
namespace {

Value merge_last_axes(Value x) { return merge_axes(x, x.rank() - 2, x.rank()); }

Value powers_of(Graph& graph, int64_t radix, int64_t count) {
  Integers powers{1};
  while (std::ssize(powers) < count) powers.push_back(powers.back() * radix);
  return integers(graph, powers);
}

// Undoes `join_digits`. A number that is too large leaves a highest digit that is.
Value split_digits(Value numbers, int64_t radix, int64_t count) {
  Integers moduli(count, radix);
  moduli.back() = std::numeric_limits<int64_t>::max();
  const Value column = unsqueeze(cast(numbers, element::i64), {numbers.rank()});
  return merge_last_axes(apply(BinaryKind::remainder,
                               column / powers_of(numbers.graph(), radix, count),
                               integers(numbers.graph(), moduli)));
}

// The digits as u8. Looking them up makes it an error if one is out of range.
Value checked_digits(Value digits, int64_t radix) {
  const Value all = cast(integers(digits.graph(), all_axes(radix)), element::u8);
  return take(all, 0, cast(digits, element::i64));
}

// Cuts the bits of the numbers on the last axis, which have `from` each, into numbers of `to`.
Value regroup_bits(Value numbers, int from, int to) {
  if (from == to) return numbers;
  const int shared = std::gcd(from, to);
  const int64_t radix = int64_t{1} << shared;
  return join_digits(split_digits(numbers, radix, from / shared), radix, to / shared);
}

// A group of codes is the digits of one number, and those numbers form a stream of bits.
struct Packing {
  int64_t radix = 0;
  int64_t group_size = 1;
  int group_bits = 0;

  explicit Packing(NodeContext& node) {
    const std::optional<int64_t> bits = node.find<int64_t>("bits");
    if (bits) {
      require(*bits >= 1 && *bits <= 8, "expected 1 to 8 bits, found {}", *bits);
      require(!node.find<int64_t>("radix") && !node.find<int64_t>("group_size"),
              "expected either bits or a radix and a group_size, found both");
    }
    radix = bits ? int64_t{1} << *bits : node.get<int64_t>("radix");
    group_size = bits ? 1 : node.get<int64_t>("group_size");
    require(radix >= 2 && radix <= 256 && group_size >= 1,
            "expected a radix of 2 to 256 and a positive group_size, found {} and {}", radix,
            group_size);
    uint64_t groups = 1;
    for (int64_t i = 0; i < group_size; ++i, groups *= radix) {
      require(std::cmp_less_equal(groups, std::numeric_limits<int64_t>::max() / radix),
              "{} digits of radix {} do not fit in 63 bits", group_size, radix);
    }
    group_bits = std::bit_width(groups - 1);
  }
};

int word_bits_of(element::Type type) {
  require(type == element::u8 || type == element::u32, "expected words of u8 or u32, found {}",
          type);
  return type == element::u8 ? 8 : 32;
}

Value swap_with_last(Value x, int64_t axis) {
  Axes order = all_axes(x.rank());
  std::swap(order[axis], order.back());
  return transpose(x, order);
}

Values lower_pack(NodeContext& node) {
  const Value x = node.input(0);
  require(x.type() == element::u8, "expected codes of u8, found {}", x.type());
  const int64_t axis = node.axis(x, -1);
  const std::optional<int64_t> wanted = node.find<int64_t>("output_type");
  const element::Type type = wanted ? element_type(*wanted) : element::u8;
  const Packing packing(node);
  return {precomputed({x}, [&](const Values& in) {
    const Value codes = checked_digits(swap_with_last(in[0], axis), packing.radix);
    const Value groups = join_digits(codes, packing.radix, packing.group_size);
    const Value words = regroup_bits(groups, packing.group_bits, word_bits_of(type));
    return swap_with_last(cast(words, type), axis);
  })};
}

Values lower_unpack(NodeContext& node) {
  const Value x = node.input(0);
  const int64_t axis = node.axis(x, -1), last = x.rank() - 1;
  const int64_t count = constant_integers(reshape(node.input(1), Shape{1}), "the count")[0];
  require(count >= 0 && count < int64_t{1} << 56, "the count {} is out of range", count);
  const Packing packing(node);
  const int word_bits = word_bits_of(x.type());
  const int64_t group_count = ceil_div(count, packing.group_size);
  const int64_t word_count = ceil_div(group_count * packing.group_bits, word_bits);
  require(x.shape()[axis].value() == word_count,
          "{} codes take {} words, but axis {} is that of {}", count, word_count, axis, x.shape());
  return {precomputed({x}, [&](const Values& in) {
    const Value groups = regroup_bits(swap_with_last(in[0], axis), word_bits, packing.group_bits);
    const Value codes = split_digits(groups, packing.radix, packing.group_size);
    return swap_with_last(checked_digits(slice(codes, last, 0, count), packing.radix), axis);
  })};
}

constexpr Lowering kBitPackingTable[] = {
    {"Pack", lower_pack},
    {"Unpack", lower_unpack},
};

}  // namespace

Value decode_bytes(Value bytes, int count, const ByteDecoder& decode) {
  require(bytes.type() == element::u8 && bytes.rank() > 0,
          "expected packed bytes of u8, found {} {}", bytes.type(), bytes.shape());
  std::vector<float> numbers(256 * count);
  for (int i = 0; i < 256 * count; ++i) numbers[i] = decode(i / count, i % count);
  const Value table = bytes.graph().add_constant(make_tensor({256, count}, numbers));
  return merge_last_axes(take(table, 0, cast(bytes, element::i64)));
}

Value unpack_bytes(Value bytes, int bits) {
  if (bits == 8 && bytes.type() == element::u8) return cast(bytes, element::f32);
  return decode_bytes(bytes, 8 / bits, [=](int byte, int position) {
    return (byte >> (position * bits)) % (1 << bits);
  });
}

Value join_digits(Value digits, int64_t radix, int64_t count) {
  if (count == 1) return cast(digits, element::i64);
  const Value runs = in_runs(cast(digits, element::i64), digits.rank() - 1, count);
  const Value terms = runs * powers_of(digits.graph(), radix, count);
  return squeeze(reduce(ReduceKind::sum, terms, {digits.rank()}), {digits.rank()});
}

extern constexpr Family kBitPackingOperators = kBitPackingTable;

}  // namespace ferrule::onnx
