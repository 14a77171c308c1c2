#include "formats/onnx/declarations.hpp"

#include "base/error.hpp"
#include "formats/onnx/element_types.hpp"

// The field numbers are those of onnx.proto.
namespace ferrule::onnx {
namespace {

using namespace wire;

Dimension decode_dimension(Message message) {
  Dimension dimension;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): dimension = std::max<int64_t>(message.get_int64(), -1); break;
      case delimited(2): dimension = Dimension(message.get_string()); break;
      default: message.skip();
    }
  }
  return dimension;
}

PartialShape decode_shape(Message message) {
  std::vector<Dimension> dimensions;
  while (message.next(1, Encoding::length_delimited)) {
    dimensions.push_back(decode_dimension(message.get_message()));
  }
  return dimensions;
}

void decode_tensor_type(Message message, Declaration& declaration) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): declaration.data_type = message.get_int64(); break;
      case delimited(2): declaration.shape = decode_shape(message.get_message()); break;
      default: message.skip();
    }
  }
}

// There may be an optional around a sequence around a tensor, and no other nesting.
void decode_type(Message type, Declaration& declaration) {
  PortForm form = declaration.form;
  const auto enter = [&](Message container, bool& flag) {
    if (std::exchange(flag, true) || !container.next(1, Encoding::length_delimited)) return;
    declaration.form = form;
    decode_type(container.get_message(), declaration);
  };
  while (type.next()) {
    switch (type.tag_and_type()) {
      case delimited(1): decode_tensor_type(type.get_message(), declaration); break;
      case delimited(4): enter(type.get_message(), form.is_sequence); break;
      case delimited(9): enter(type.get_message(), form.is_optional); break;
      default: type.skip();
    }
  }
}

}  // namespace

Declaration::Declaration(Message message) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(1): name = message.get_string(); break;
      case delimited(2): decode_type(message.get_message(), *this); break;
      default: message.skip();
    }
  }
}

Port Declaration::checked_port() const {
  return concerning(fmt::format("input '{}'", name), [&] {
    if (!data_type) fail("it is not declared as a tensor, a sequence of them or an optional one");
    return Port(name, element_type(*data_type), shape, form);
  });
}

Port Declaration::unchecked_port() const {
  return {name, find_element_type(data_type.value_or(0)).value_or(element::f32), shape, form};
}

}  // namespace ferrule::onnx
