#include "api/preprocess/node_writer.hpp"

#include "api/value_names.hpp"
#include "base/tensor_access.hpp"
#include "formats/onnx/domain.hpp"
#include "formats/onnx/element_types.hpp"

namespace ferrule::preprocess {

std::string NodeWriter::unused_name(const std::string& hint) const {
  const std::string stem = prefix_ + "/" + hint;
  std::string name = stem;
  for (int number = 2; uses_name(model_, name); ++number)
    name = stem + "_" + std::to_string(number);
  return name;
}

std::string NodeWriter::add(const std::string& op_type, std::vector<std::string> inputs,
                            Attributes attributes) {
  std::string name = unused_name(op_type);
  model_.nodes.push_back(
      {op_type, std::move(inputs), {name}, std::move(attributes), name, onnx::kPinnedDomain});
  return name;
}

void NodeWriter::define(const std::string& name, const std::string& value) {
  add("Identity", {value});
  model_.nodes.back().outputs = {name};
}

std::string NodeWriter::weight(const Tensor& tensor) {
  std::string name = unused_name("constant");
  model_.weights[name] = tensor;
  return name;
}

std::string NodeWriter::integers(const Integers& numbers) {
  return weight(make_tensor({std::ssize(numbers)}, numbers));
}

std::string NodeWriter::constant(element::Type type, const Shape& shape,
                                 const std::vector<double>& numbers) {
  return cast(weight(make_tensor(shape, numbers)), type);
}

std::string NodeWriter::cast(const std::string& x, element::Type type) {
  return add("Cast", {x}, {{"to", onnx::code_of_type(type)}});
}

std::string NodeWriter::slice(const std::string& x, int64_t axis, int64_t begin, int64_t end,
                              int64_t step) {
  return add("Slice", {x, integers({begin}), integers({end}), integers({axis}), integers({step})});
}

std::string NodeWriter::clip(const std::string& x, element::Type type, double least, double most) {
  return add("Clip", {x, constant(type, {}, {least}), constant(type, {}, {most})});
}

std::vector<std::string> NodeWriter::split(const std::string& x, int64_t axis, int64_t count) {
  add("Split", {x}, {{"axis", axis}, {"num_outputs", count}});
  std::vector<std::string>& parts = model_.nodes.back().outputs;
  while (std::ssize(parts) < count) parts.push_back(unused_name("Split"));
  return parts;
}

}  // namespace ferrule::preprocess
