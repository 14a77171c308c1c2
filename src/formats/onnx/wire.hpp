#pragma once

#include <cstddef>
#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

// The Protocol Buffers wire format. A decoder switches on a field's number and encoding together,
// so a field with the wrong encoding is skipped like any that it does not know.
namespace ferrule::onnx::wire {

using Message = protozero::pbf_reader;
using Encoding = protozero::pbf_wire_type;

constexpr uint32_t varint(uint32_t field) {
  return protozero::tag_and_type(field, Encoding::varint);
}
constexpr uint32_t fixed32(uint32_t field) {
  return protozero::tag_and_type(field, Encoding::fixed32);
}
constexpr uint32_t fixed64(uint32_t field) {
  return protozero::tag_and_type(field, Encoding::fixed64);
}
/// A string, bytes, a message or a packed list.
constexpr uint32_t delimited(uint32_t field) {
  return protozero::tag_and_type(field, Encoding::length_delimited);
}

inline std::span<const std::byte> get_bytes(Message& message) {
  const protozero::data_view view = message.get_view();
  return std::as_bytes(std::span(view.data(), view.size()));
}

/// These take the current field of a repeated number, which is one element or a packed list.
void append(Message& message, std::vector<int64_t>& numbers);
void append(Message& message, std::vector<float>& numbers);
void append(Message& message, std::vector<double>& numbers);

/// A StringStringEntryProto: a key and its value.
std::pair<std::string, std::string> decode_entry(Message message);

}  // namespace ferrule::onnx::wire
