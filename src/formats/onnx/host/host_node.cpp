#include "formats/onnx/host/host_node.hpp"

#include "graph/deduce.hpp"
#include "ops/assembly.hpp"

namespace ferrule::onnx {

Slot HostNode::input(size_t index) const {
  require(optional_input(index) != kNoSlot, "input {} is missing", index);
  return inputs[index];
}

void HostNode::take_inputs(size_t most) const {
  require(inputs.size() <= most, "expected at most {} inputs, found {}", most, inputs.size());
}

void HostNode::computes(std::function<Tensor(Host&)> compute) const {
  require(outputs.size() == 1, "expected one output, found {}", outputs.size());
  instruction.execute = [compute = std::move(compute), output = outputs.front()](Host& host) {
    assign(host, output, {compute(host)});
  };
}

const Tensor& array_in(Host& host, Slot slot) {
  const Tensor& tensor = host[slot].tensor;
  require(tensor && !tensor.is_sequence(), "expected a tensor, found {}",
          tensor ? "a sequence" : "an optional value that is absent");
  return tensor;
}

const Tensor& sequence_in(Host& host, Slot slot) {
  const Tensor& tensor = host[slot].tensor;
  require(tensor && tensor.is_sequence(), "expected a sequence, found {}",
          tensor ? "a tensor" : "an optional value that is absent");
  return tensor;
}

int64_t integer_in(Host& host, Slot slot) {
  const Tensor& tensor = array_in(host, slot);
  const element::Type type = tensor.get_element_type();
  require(tensor.get_size() == 1 && !element::is_real(type) && type != element::string,
          "expected one integer or boolean, found {} {}", type, tensor.get_shape());
  int64_t number = 0;
  convert(array_of(tensor), {element::i64, {}, &number});
  return number;
}

void assign(Host& host, Slot slot, Variable variable) {
  if (slot != kNoSlot) host[slot] = std::move(variable);
}

Tensor item_at(const Tensor& array, int64_t axis, int64_t position) {
  View view = view_of(array).sliced(axis, position, 1);
  view.shape.erase(view.shape.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
  return with_view(array, view);
}

Tensor concatenate(const std::vector<Tensor>& arrays, int64_t axis) {
  std::vector<ValueInfo> infos;
  std::vector<const ValueInfo*> inputs;
  infos.reserve(arrays.size());
  inputs.reserve(arrays.size());
  for (const Tensor& array : arrays) {
    inputs.push_back(&infos.emplace_back(
        ValueInfo{array.get_element_type(), to_dims(array.get_shape()), {}, array}));
  }
  const Op op = ops::Concat{resolve_axis(axis, std::ssize(infos.front().shape))};
  return evaluate(op, {inputs}, op.infer({inputs})).front();
}

Tensor stack(const std::vector<Tensor>& arrays, int64_t axis) {
  const Shape& shape = arrays.front().get_shape();
  axis = resolve_axis(axis, std::ssize(shape) + 1);
  Shape layer = shape;
  layer.insert(layer.begin() + axis, 1);
  std::vector<Tensor> layers;
  layers.reserve(arrays.size());
  for (const Tensor& array : arrays) {
    require(array.get_shape() == shape, "cannot stack {} on {}", array.get_shape(), shape);
    layers.push_back(with_view(array, view_of(array).reshaped(layer).value()));
  }
  return concatenate(layers, axis);
}

}  // namespace ferrule::onnx
