#pragma once

#include <optional>

#include "ferrule/port.hpp"
#include "formats/onnx/wire.hpp"

namespace ferrule::onnx {

/// What a file says of an input or an output.
struct Declaration {
  std::string name;
  /// Of the tensor, or of the tensors in it. A map has none.
  std::optional<int64_t> data_type;
  PartialShape shape = PartialShape::dynamic();
  PortForm form;

  /// Takes a ValueInfoProto.
  explicit Declaration(wire::Message message);

  /// Throws if Ferrule cannot take such an input.
  Port checked_port() const;
  /// For a port whose type will be inferred, so that what the file says cannot be an error.
  Port unchecked_port() const;
};

}  // namespace ferrule::onnx
