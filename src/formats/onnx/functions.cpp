#include "formats/onnx/functions.hpp"

#include "base/error.hpp"
#include "formats/onnx/domain.hpp"

// The field numbers are those of onnx.proto.
namespace ferrule::onnx {

using namespace wire;

std::pair<std::string, int64_t> decode_opset(Message message) {
  std::string domain;
  int64_t version = 0;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(1): domain = message.get_string(); break;
      case varint(2): version = message.get_int64(); break;
      default: message.skip();
    }
  }
  return {is_standard(domain) ? kStandardDomain : domain, version};
}

void add_function(Message message, Functions& functions, Metadata& model) {
  Function function;
  std::string domain, name, overload;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(1): name = message.get_string(); break;
      case delimited(4): function.inputs.push_back(message.get_string()); break;
      case delimited(5): function.outputs.push_back(message.get_string()); break;
      case delimited(7): function.nodes.push_back(message.get_message()); break;
      case delimited(9): model.opsets.insert(decode_opset(message.get_message())); break;
      case delimited(10): domain = message.get_string(); break;
      case delimited(11): function.default_attributes.push_back(message.get_message()); break;
      case delimited(13): overload = message.get_string(); break;
      default: message.skip();
    }
  }
  require(functions.try_emplace({domain, name, overload}, std::move(function)).second,
          "the function '{}' is defined twice", name);
}

FunctionCall::FunctionCall(const Function& function, OnnxNode caller, std::string prefix)
    : caller_(std::move(caller)), prefix_(std::move(prefix)) {
  require(caller_.inputs.size() <= function.inputs.size() &&
              caller_.outputs.size() <= function.outputs.size(),
          "node '{}' has more inputs or outputs than its function, {}", caller_.name,
          caller_.op_type);
  caller_.inputs.resize(function.inputs.size());
  for (size_t i = 0; i < function.inputs.size(); ++i)
    names_[function.inputs[i]] = caller_.inputs[i];
  for (size_t i = 0; i < caller_.outputs.size(); ++i) {
    if (caller_.outputs[i].empty()) continue;
    const auto [entry, is_new] = names_.emplace(function.outputs[i], caller_.outputs[i]);
    if (!is_new) copies_.push_back({"Identity", {entry->second}, {caller_.outputs[i]}});
  }
}

std::string FunctionCall::value_name(const std::string& name) const {
  const auto found = names_.find(name);
  return found != names_.end() ? found->second : name.empty() ? name : prefix_ + name;
}

std::string FunctionCall::node_name(const OnnxNode& node) const {
  return fmt::format("{}/{}", caller_.name.empty() ? caller_.op_type : caller_.name,
                     node.name.empty() ? node.op_type : node.name);
}

const Attribute* FunctionCall::attribute(const std::string& name) const {
  const auto found = caller_.attributes.find(name);
  return found == caller_.attributes.end() ? nullptr : &found->second;
}

}  // namespace ferrule::onnx
