#include "ferrule/model.hpp"

#include <algorithm>
#include <set>

#include "api/known_operators.hpp"
#include "api/ports.hpp"
#include "api/stateful_model.hpp"
#include "base/tensor_internals.hpp"
#include "base/weights/weight_loader.hpp"
#include "formats/onnx/onnx.hpp"
#include "formats/onnx/topology.hpp"

namespace ferrule {
namespace {

constexpr const char* kAffinity = "affinity";

std::vector<Port> lower_outputs(const ModelSource& source, const std::vector<Port>& inputs,
                                const std::vector<Port>& declared) {
  const DevicePorts ports(source, inputs, declared);
  const std::vector<Port> outputs = source.infer_outputs(ports.inputs, ports.outputs);
  return {outputs.begin(), outputs.begin() + std::ssize(declared)};
}

// What the file says of a value, which is nothing unless it is an output there. One that is among
// the `present` outputs keeps its labels.
std::vector<Port> as_declared(const ModelSource& source, const std::vector<std::string>& names,
                              const std::vector<Port>& present) {
  std::vector<Port> ports;
  for (const std::string& name : names) {
    // They are mostly in the same order, and a model may have thousands.
    const auto index = Ports{source.outputs()}.find(name, ports.size());
    ports.push_back(index ? source.outputs()[*index]
                          : Port(name, element::f32, PartialShape::dynamic()));
    if (const auto known = Ports{present}.find(name, ports.size() - 1)) {
      ports.back() = ports.back().with_labels(present[*known].get_labels());
    }
  }
  return ports;
}

// `known` stands in while operators are missing, so that such a model can still be looked at.
std::vector<Port> infer_outputs(const ModelSource& source, const std::vector<Port>& inputs,
                                const std::vector<Port>& known) {
  const std::vector<std::string> names = Ports{known}.names();
  if (!source.missing_operators(names).empty()) return known;
  return lower_outputs(source, inputs, as_declared(source, names, known));
}

}  // namespace

std::shared_ptr<Model> ModelBuilder::build() const& { return ModelBuilder(*this).build(); }

std::shared_ptr<Model> ModelBuilder::build() && {
  for (auto& [name, weight] : weights) {
    if (weight && TensorInternals::is_sole_owner(weight))
      weight = WeightBlock::adopt(weight, WeightBlock::Pages::owned, new_weight_id());
  }
  return std::make_shared<Model>(onnx::make_source(std::move(*this)));
}

Model::Model(std::shared_ptr<const ModelSource> source)
    : source_(std::move(source)), inputs_(source_->inputs()), outputs_(source_->outputs()) {
  try {
    outputs_ = infer_outputs(*source_, inputs_, outputs_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Compiling reports it, unless other shapes or other outputs have cured it by then.
  }
}

const Port& Model::input() const { return inputs_[Ports{inputs_, "input"}.only()]; }
const Port& Model::output() const { return outputs_[Ports{outputs_, "output"}.only()]; }

const Port& Model::input(size_t index) const {
  return inputs_[Ports{inputs_, "input"}.checked(index)];
}

const Port& Model::output(size_t index) const {
  return outputs_[Ports{outputs_, "output"}.checked(index)];
}

const Port& Model::input(std::string_view name) const {
  return inputs_[Ports{inputs_, "input"}.index_of(name)];
}

const Port& Model::output(std::string_view name) const {
  return outputs_[Ports{outputs_, "output"}.index_of(name)];
}

bool Model::is_dynamic() const {
  const auto is_open = [](const Port& port) { return port.get_partial_shape().is_dynamic(); };
  return std::ranges::any_of(inputs_, is_open) || std::ranges::any_of(outputs_, is_open);
}

const Metadata& Model::get_metadata() const { return source_->metadata(); }
size_t Model::get_weight_bytes() const { return source_->weight_bytes(); }

std::vector<Operation> Model::get_ops() const {
  std::vector<Operation> operations = source_->operations();
  for (Operation& operation : operations) operation.notes = notes_.by_node;
  return operations;
}

std::vector<Operation> Model::get_ordered_ops() const {
  const std::vector<Operation> operations = get_ops();
  std::vector<Operation> ordered;
  for (const size_t index :
       onnx::Topology(source_->definition()).needed_by(Ports{outputs()}.names())) {
    ordered.push_back(operations[index]);
  }
  return ordered;
}

ModelBuilder Model::get_definition() const {
  ModelBuilder definition = source_->definition();
  definition.inputs = inputs();
  definition.outputs = outputs();
  for (const Port& input : inputs()) definition.weights.erase(input.get_any_name());
  return definition;
}

void Model::set_definition(ModelBuilder definition) {
  Model changed(onnx::make_source(std::move(definition)));
  for (const OnnxNode& node : changed.source_->definition().nodes) {
    if (const auto notes = notes_.by_node->find(node.name); notes != notes_.by_node->end()) {
      changed.notes_.by_node->insert(*notes);
    }
  }
  changed.exported_settings_ = exported_settings_;
  *this = changed;
}

void Model::reshape(const std::map<std::string, PartialShape>& shapes) {
  std::vector<Port> inputs = inputs_;
  for (const auto& [name, shape] : shapes) {
    Port& port = inputs[Ports{inputs, "input"}.index_of(name)];
    port = port.with_shape(shape);
  }
  outputs_ = infer_outputs(*source_, inputs, outputs_);
  inputs_ = std::move(inputs);
}

void Model::reshape(const PartialShape& shape) { reshape({{input().get_any_name(), shape}}); }

void Model::select_outputs(const std::vector<std::string>& names) {
  require(!names.empty(), "a model needs at least one output");
  for (const std::string& name : names) {
    require(source_->has_value(name), "the model has no value '{}'", name);
  }
  require_known_operators(*source_, names);
  outputs_ = lower_outputs(*source_, inputs_, as_declared(*source_, names, outputs_));
}

std::vector<Port> Model::add_outputs(const std::vector<std::string>& names) {
  std::vector<std::string> all = Ports{outputs()}.names();
  for (const std::string& name : names) {
    if (!Ports{outputs()}.find(name) && std::ranges::count(all, name) == 0) all.push_back(name);
  }
  select_outputs(all);
  std::vector<Port> added;
  added.reserve(names.size());
  for (const std::string& name : names) added.push_back(output(name));
  return added;
}

void Model::set_affinities(const std::map<std::string, std::string>& affinities) {
  std::set<std::string> nodes;
  for (const Operation& operation : get_ops()) nodes.insert(operation.name);
  for (const auto& [node, device] : affinities)
    require(nodes.contains(node), "the model has no node '{}'", node);
  for (auto& [node, notes] : *notes_.by_node) notes.erase(kAffinity);
  for (const auto& [node, device] : affinities) (*notes_.by_node)[node][kAffinity] = device;
}

std::map<std::string, std::string> Model::get_affinities() const {
  std::map<std::string, std::string> affinities;
  for (const auto& [node, notes] : *notes_.by_node) {
    if (notes.contains(kAffinity)) affinities[node] = notes.at(kAffinity).as<std::string>();
  }
  return affinities;
}

void Model::expose_weight(const std::string& name) {
  const Tensor weight = source_->weight(name);
  require(weight && !Ports{inputs_}.find(name), "the model has no weight '{}'", name);
  std::vector<Port> inputs = inputs_;
  inputs.emplace_back(name, weight.get_element_type(), weight.get_shape());
  outputs_ = infer_outputs(*source_, inputs, outputs_);
  inputs_ = std::move(inputs);
}

}  // namespace ferrule
