#include "formats/onnx/wire.hpp"

namespace ferrule::onnx::wire {
namespace {

template <class T>
void append(Message& message, std::vector<T>& numbers, auto get_one, auto get_packed) {
  if (message.wire_type() == Encoding::length_delimited) {
    for (const T number : (message.*get_packed)()) numbers.push_back(number);
  } else {
    numbers.push_back((message.*get_one)());
  }
}

}  // namespace

void append(Message& message, std::vector<int64_t>& numbers) {
  append(message, numbers, &Message::get_int64, &Message::get_packed_int64);
}

void append(Message& message, std::vector<float>& numbers) {
  append(message, numbers, &Message::get_float, &Message::get_packed_float);
}

void append(Message& message, std::vector<double>& numbers) {
  append(message, numbers, &Message::get_double, &Message::get_packed_double);
}

std::pair<std::string, std::string> decode_entry(Message message) {
  std::pair<std::string, std::string> entry;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(1): entry.first = message.get_string(); break;
      case delimited(2): entry.second = message.get_string(); break;
      default: message.skip();
    }
  }
  return entry;
}

}  // namespace ferrule::onnx::wire
