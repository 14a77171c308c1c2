#include "onnx_mutator.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <protozero/exception.hpp>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <set>

#include "base/tensor_access.hpp"
#include "exercise.hpp"
#include "formats/onnx/element_types.hpp"
#include "formats/onnx/wire.hpp"
#include "mutation.hpp"

namespace ferrule::fuzz {
namespace {

using onnx::wire::Encoding;

// The messages of onnx.proto. A place is a field of one, by its number there.
enum class Kind : uint8_t {
  model,
  graph,
  node,
  attribute,
  tensor,
  value,
  type,
  container,
  array,
  shape,
  axis,
  function,
  sparse,
  pair,
};
using Place = std::pair<Kind, uint32_t>;
using enum Kind;

const std::map<Place, Kind> kMessages{
    {{model, 7}, graph},      {{model, 8}, pair},      {{model, 25}, function},
    {{graph, 1}, node},       {{graph, 5}, tensor},    {{graph, 11}, value},
    {{graph, 12}, value},     {{graph, 15}, sparse},   {{node, 5}, attribute},
    {{attribute, 5}, tensor}, {{attribute, 6}, graph}, {{attribute, 22}, sparse},
    {{tensor, 13}, pair},     {{value, 2}, type},      {{type, 1}, array},
    {{type, 4}, container},   {{type, 9}, container},  {{container, 1}, type},
    {{array, 2}, shape},      {{shape, 1}, axis},      {{function, 7}, node},
    {{sparse, 1}, tensor},    {{sparse, 2}, tensor},   {{function, 11}, attribute}};
constexpr Place kOpType{node, 4}, kRawData{tensor, 9};
const std::set<Place> kValueNames{{node, 1}, {node, 2}, {tensor, 8}, {value, 1}};
const std::set<Place> kElementTypes{{tensor, 2}, {array, 1}};
const std::set<Place> kLengths{{tensor, 1}, {axis, 1}};

struct Field {
  Place place;
  Encoding encoding = Encoding::length_delimited;
  uint64_t number = 0;
  std::string bytes;
  std::vector<Field> fields;

  Field* find(uint32_t tag) {
    const auto found = std::ranges::find(fields, tag, [](auto& f) { return f.place.second; });
    return found == fields.end() ? nullptr : &*found;
  }
};

std::vector<Field> parse(onnx::wire::Message message, Kind kind) {
  std::vector<Field> fields;
  while (message.next()) {
    Field& field = fields.emplace_back(Field{{kind, message.tag()}, message.wire_type()});
    const auto inner = kMessages.find(field.place);
    if (field.encoding == Encoding::varint) {
      field.number = message.get_uint64();
    } else if (field.encoding == Encoding::fixed32) {
      field.number = message.get_fixed32();
    } else if (field.encoding == Encoding::fixed64) {
      field.number = message.get_fixed64();
    } else if (inner != kMessages.end()) {
      field.fields = parse(message.get_message(), inner->second);
    } else {
      field.bytes = message.get_string();
    }
  }
  return fields;
}

Field parse(std::string_view file) { return {.fields = parse({file.data(), file.size()}, model)}; }

std::string encode(const Field& message) {
  std::string bytes = message.bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : message.fields) {
    const uint32_t tag = field.place.second;
    switch (field.encoding) {
      case Encoding::varint: writer.add_uint64(tag, field.number); break;
      case Encoding::fixed32: writer.add_fixed32(tag, field.number); break;
      case Encoding::fixed64: writer.add_fixed64(tag, field.number); break;
      default: writer.add_bytes(tag, encode(field));
    }
  }
  return bytes;
}

void for_each_field(Field& message, const auto& visit) {
  for (Field& field : message.fields) {
    visit(field, message);
    for_each_field(field, visit);
  }
}

element::Type type_of(Field& tensor) {
  return onnx::element_type(tensor.find(2) != nullptr ? tensor.find(2)->number : 0);
}

// Repeats or cuts a tensor's elements to suit its type and shape.
void refit(Field& data, Field& tensor) {
  constexpr int64_t most_bytes = 1 << 15;
  Shape shape;
  for (const Field& field : tensor.fields) {
    if (kLengths.contains(field.place)) shape.push_back(field.number);
  }
  const int64_t size = (element_count(shape) * bit_width(type_of(tensor)) + 7) / 8;
  if (size > most_bytes) return;
  while (std::ssize(data.bytes) < size) data.bytes += data.bytes.empty() ? "\1" : data.bytes;
  data.bytes.resize(size);
}

class Mutator {
 public:
  Mutator(Field& model, uint32_t seed) : random_(seed) {
    for_each_field(model, [&](Field& field, Field& parent) { all_.emplace_back(&field, &parent); });
  }

  // Most changes are to values, since those to the structure are mostly refused at once.
  void mutate() {
    if (all_.empty()) return;
    auto [field, parent] = pick(all_);
    if (one_in(5)) return rearrange(*field, parent->fields);
    for (int tries = 0; tries < 8 && !is_telling(*field); ++tries)
      std::tie(field, parent) = pick(all_);
    if (field->encoding == Encoding::varint) return change_integer(*field);
    if (field->encoding == Encoding::fixed32) {
      field->number = std::bit_cast<uint32_t>(static_cast<float>(real()));
    } else if (field->place == kRawData) {
      allowing_errors([&] { change_element(field->bytes, type_of(*parent)); });
    } else if (field->place == kOpType) {
      static const std::vector<std::string> types = get_supported_operators();
      field->bytes = pick(types);
      field->bytes.erase(0, field->bytes.rfind('.') + 1);
    } else if (kValueNames.contains(field->place)) {
      const Field* other = pick(all_).first;
      field->bytes = kValueNames.contains(other->place) ? other->bytes : "";
    } else {
      field->bytes = mutate_bytes(field->bytes);
    }
  }

 private:
  bool one_in(uint32_t count) { return random_() % count == 0; }
  template <class List>
  List::value_type pick(const List& list) {
    return list.begin()[random_() % list.size()];
  }

  bool is_telling(const Field& field) {
    const auto [kind, tag] = field.place;
    if (kind == attribute) return tag != 1 && tag != 20;
    if (kind == node) return tag == 4 || (tag == 1 && one_in(3));
    return field.place == kRawData || (kind != model && field.encoding == Encoding::varint);
  }

  double real() {
    return pick(std::array{0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 1e-42, 1e-9, 3e4, 1e10, 3e38, -3e38,
                           HUGE_VAL, -HUGE_VAL, std::nan("")});
  }

  // A length or a type has to agree with others, so often all that are equal change together.
  void change_integer(Field& chosen) {
    const bool is_type = kElementTypes.contains(chosen.place);
    const std::set<Place>& alike = is_type ? kElementTypes : kLengths;
    const uint64_t old = chosen.number;
    chosen.number = is_type ? 1 + random_() % (one_in(2) ? 13 : 26) : telling_integer(old, random_);
    if (one_in(2)) return;
    for (const auto& [field, parent] : all_) {
      if (alike.contains(field->place) && field->number == old) field->number = chosen.number;
    }
  }

  void change_element(std::string& bytes, element::Type type) {
    const size_t size = element::size_of(type), count = bytes.size() / size;
    const size_t first = random_() % (count + 1), end = one_in(4) ? count : first + 1;
    if (first == count) return;
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[first * size], size);
    if (element::is_real(type)) {
      std::memcpy(&bits, convert(make_tensor<double>({}, {real()}), type).data(), size);
    } else {
      bits = telling_integer(bits, random_);
    }
    for (size_t i = first; i < end; ++i) std::memcpy(&bytes[i * size], &bits, size);
  }

  void rearrange(Field& field, std::vector<Field>& siblings) {
    const auto position = siblings.begin() + (&field - siblings.data());
    switch (random_() % 3) {
      case 0: siblings.erase(position); break;
      case 1: siblings.insert(position, Field(field)); break;
      default: std::swap(field, siblings[random_() % siblings.size()]);
    }
  }

  std::mt19937 random_;
  std::vector<std::pair<Field*, Field*>> all_;  // each with its parent
};

}  // namespace

std::string mutate_onnx(std::string_view file, uint32_t seed) try {
  Field model = parse(file);
  Mutator(model, seed).mutate();
  for_each_field(model, [](Field& field, Field& parent) {
    if (field.place == kRawData) allowing_errors([&] { refit(field, parent); });
  });
  return encode(model);
} catch (const protozero::exception&) {
  return {};
}

std::string chain_onnx(std::string_view first, std::string_view second, uint32_t seed) try {
  Field model = parse(first), other = parse(second);
  Field *head = model.find(7), *tail = other.find(7);
  const auto name_of = [](Field* graph, uint32_t port) {
    const Field* name = graph && graph->find(port) ? graph->find(port)->find(1) : nullptr;
    return name != nullptr ? name->bytes : "";
  };
  const std::string output = name_of(head, 12), input = name_of(tail, 11);
  if (output.empty() || input.empty()) return std::string(first);
  tail->fields.erase(tail->fields.begin() + (tail->find(11) - tail->fields.data()));
  if (seed % 4 > 0)
    head->fields.erase(head->fields.begin() + (head->find(12) - head->fields.data()));
  for_each_field(*tail, [&](Field& field, Field&) {
    if (!kValueNames.contains(field.place) || field.bytes.empty()) return;
    field.bytes = field.bytes == input ? output : field.bytes + std::to_string(seed % 1000);
  });
  std::ranges::move(tail->fields, std::back_inserter(head->fields));
  return encode(model);
} catch (const protozero::exception&) {
  return {};
}

}  // namespace ferrule::fuzz
