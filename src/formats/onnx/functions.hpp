#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "ferrule/model_builder.hpp"
#include "formats/onnx/wire.hpp"

namespace ferrule::onnx {

/// A model-local function. Its nodes stay encoded, since each call gives them its own names and
/// attributes.
struct Function {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<wire::Message> default_attributes;
  std::vector<wire::Message> nodes;
};

/// By domain, name and overload.
using Functions = std::map<std::tuple<std::string, std::string, std::string>, Function>;

/// Takes a FunctionProto. The opsets of domains that only it uses join the model's.
void add_function(wire::Message message, Functions& functions, Metadata& model);

/// Takes an OperatorSetIdProto.
std::pair<std::string, int64_t> decode_opset(wire::Message message);

/// What the names within a function stand for in one call of it.
class FunctionCall {
 public:
  /// `prefix` is the call's own.
  FunctionCall(const Function& function, OnnxNode caller, std::string prefix);

  std::string value_name(const std::string& name) const;
  std::string node_name(const OnnxNode& node) const;
  /// Null if the caller does not give it.
  const Attribute* attribute(const std::string& name) const;
  /// For the outputs that are inputs, or that are named twice: nodes that pass them on.
  const std::vector<OnnxNode>& copies() const { return copies_; }

 private:
  OnnxNode caller_;
  std::string prefix_;
  std::map<std::string, std::string> names_;
  std::vector<OnnxNode> copies_;
};

}  // namespace ferrule::onnx
