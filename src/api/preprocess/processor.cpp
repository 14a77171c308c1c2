#include <algorithm>
#include <ranges>

#include "api/ports.hpp"
#include "api/preprocess/color.hpp"
#include "api/preprocess/flow.hpp"
#include "api/value_names.hpp"
#include "base/error.hpp"

namespace ferrule::preprocess {
namespace {

bool is_blank(const Notes& notes) {
  return !notes.type && notes.layout.empty() && !notes.shape && !notes.height_and_width &&
         notes.color == ColorFormat::UNDEFINED && notes.steps.empty() && notes.model_layout.empty();
}

Flow::End model_end(const Port& port, const Notes& notes) {
  const PortForm& form = port.get_form();
  require(!form.is_sequence && !form.is_optional && !form.keys, "it is not a plain array");
  const Layout& layout = notes.model_layout.empty() ? port.get_layout() : notes.model_layout;
  PartialShape shape = port.get_partial_shape();
  if (const auto rank = layout.get_rank(); rank && !shape.has_rank())
    shape = std::vector<Dimension>(*rank);
  if (shape.has_rank()) layout.get_names(shape.size());  // which checks the rank
  return {port.get_element_type(), layout, shape};
}

Layout layout_of_input(const Notes& notes, Layout layout) {
  using enum ColorFormat;
  if (!notes.layout.empty()) return notes.layout;
  if (is_yuv(notes.color) || notes.color == RGBX || notes.color == BGRX || notes.color == GRAY)
    return "NHWC";
  for (const Notes::Step& step : std::views::reverse(notes.steps)) {
    const std::vector<uint64_t>& order = step.permutation;
    std::vector<uint64_t> inverse(order.size());
    for (size_t axis = 0; axis < order.size(); ++axis)
      inverse[axis] = std::ranges::find(order, axis) - order.begin();
    if (!order.empty()) layout = permute_layout(layout, inverse, order.size());
  }
  return layout;
}

// All but the lengths, which follow from where the steps take each axis.
Flow::End callers_end(const Notes& notes, const Flow::End& model) {
  const Layout layout = layout_of_input(notes, model.layout);
  PartialShape shape = notes.shape.value_or(model.shape);
  if (const auto rank = layout.get_rank(); rank && !notes.shape)
    shape = std::vector<Dimension>(*rank);
  return {notes.type.value_or(model.type), layout, shape};
}

std::vector<PartialShape> input_shapes(const Notes& notes, const Flow::End& caller,
                                       const Flow::End& model, const Flow& flow) {
  PartialShape shape = caller.shape;
  if (!notes.shape && shape.has_rank() && model.shape.has_rank()) {
    require(flow.origins().size() == model.shape.size(),
            "the data has {} axes, but the model takes {}", flow.origins().size(),
            model.shape.size());
    shape = Shape(shape.size(), 1);
    for (size_t axis = 0; axis < model.shape.size(); ++axis) {
      if (const auto origin = flow.origins()[axis]) shape[*origin] = model.shape[axis];
    }
  }
  if (notes.height_and_width) {
    shape[caller.layout.get_axis("H", shape.size())] = notes.height_and_width->first;
    shape[caller.layout.get_axis("W", shape.size())] = notes.height_and_width->second;
  }
  // A shape that is given is that of the tensor, unless it is for several.
  if (notes.shape && notes.plane_names.empty()) return {shape};
  return plane_shapes(notes.color, shape, caller.layout);
}

std::string run_steps(Flow& flow, const Notes& notes) {
  for (const Notes::Step& step : notes.steps)
    concerning(step.description, [&] { step.apply(flow); });
  return flow.finish();
}

// Unlike building a model, choosing its outputs reports what is wrong with their nodes.
Port infer_value(ModelBuilder model, const std::string& value) {
  model.outputs = {model.inputs.front()};
  return model.build()->add_output(value);
}

std::string hide_port(ModelBuilder& model, const NodeWriter& nodes, const std::string& name) {
  require(!Ports{model.inputs}.find(name) || !Ports{model.outputs}.find(name),
          "it is both an input and an output");
  std::string inner = nodes.unused_name("model");
  rename_value(model, name, inner);
  return inner;
}

void add_preprocessing(ModelBuilder& model, const std::string& name, const Notes& notes) {
  const size_t index = Ports{model.inputs, "input"}.index_of(name);
  const Port port = model.inputs[index];
  const Flow::End goal = model_end(port, notes), start = callers_end(notes, goal);
  std::vector<std::string> names;
  names.reserve(notes.plane_names.size());
  for (const std::string& plane : notes.plane_names)
    names.push_back(fmt::format("{}/{}", name, plane));
  if (names.empty()) names = {name};

  NodeWriter nodes(model, name + "/preprocess");
  const std::string inner = hide_port(model, nodes, name);
  Flow flow(nodes, names, start, goal, notes.color);
  const std::string result = run_steps(flow, notes);
  model.inputs.erase(model.inputs.begin() + static_cast<int64_t>(index));
  nodes.define(inner, result);

  PortLabels labels = names.size() == 1 ? port.get_labels() : PortLabels();
  labels.layout = start.layout;
  const std::vector<PartialShape> shapes = input_shapes(notes, start, goal, flow);
  for (size_t i = 0; i < names.size(); ++i) {
    model.inputs.insert(model.inputs.begin() + static_cast<int64_t>(index + i),
                        Port(names[i], start.type, shapes.at(i), {}, labels));
  }
  const PartialShape made = infer_value(model, inner).get_partial_shape();
  require(made.compatible(goal.shape), "the steps make the shape {}, but the model takes {}",
          made.to_string(), goal.shape.to_string());
}

void add_postprocessing(ModelBuilder& model, const std::string& name, const Notes& notes) {
  const Port port = model.outputs[Ports{model.outputs, "output"}.index_of(name)];
  const Flow::End start = model_end(port, notes);
  NodeWriter nodes(model, name + "/postprocess");
  const std::string inner = hide_port(model, nodes, name);
  Flow flow(nodes, inner, start, notes.type, notes.layout);
  nodes.define(name, run_steps(flow, notes));

  PortLabels labels = port.get_labels();
  labels.layout = flow.layout();
  // It counts only for a model whose shapes cannot be inferred.
  PartialShape shape = start.shape;
  if (shape.has_rank()) {
    std::vector<Dimension> lengths;
    for (const auto& origin : flow.origins()) lengths.push_back(origin ? shape[*origin] : 1);
    shape = lengths;
  }
  for (Port& output : model.outputs) {
    if (output.get_any_name() == inner) output = {name, flow.type(), shape, {}, labels};
  }
}

std::string describe(const Notes& notes, bool is_input) {
  std::string caller = "tensor";
  if (notes.type) caller += fmt::format(" {}", *notes.type);
  if (notes.shape) caller += " " + notes.shape->to_string();
  if (!notes.layout.empty()) caller += " " + notes.layout.to_string();
  if (notes.color != ColorFormat::UNDEFINED) caller += fmt::format(" {}", name_of(notes.color));
  const std::string model =
      notes.model_layout.empty() ? "model" : "model " + notes.model_layout.to_string();
  std::vector parts{is_input ? caller : model};
  for (const Notes::Step& step : notes.steps) parts.push_back(step.description);
  parts.push_back(is_input ? model : caller);
  return join(parts, " -> ");
}

}  // namespace

PrePostProcessor::PrePostProcessor(std::shared_ptr<Model> model) : model_(std::move(model)) {
  require(model_ != nullptr, "there is no model to add steps to");
}

std::shared_ptr<Model> PrePostProcessor::build() {
  ModelBuilder model = model_->get_definition();
  const auto add_all = [&](const auto& infos, std::string_view kind, const auto& add) {
    for (const auto& entry : infos) {
      if (is_blank(entry.second.notes_)) continue;
      concerning(fmt::format("{} '{}'", kind, entry.first),
                 [&] { add(model, entry.first, entry.second.notes_); });
    }
  };
  add_all(inputs_, "input", add_preprocessing);
  add_all(outputs_, "output", add_postprocessing);
  model_->set_definition(std::move(model));
  for (auto& [name, info] : inputs_) info.notes_ = {};
  for (auto& [name, info] : outputs_) info.notes_ = {};
  return model_;
}

std::string PrePostProcessor::to_string() const {
  std::string text;
  for (const auto& [name, info] : inputs_) {
    if (!is_blank(info.notes_))
      text += fmt::format("input {:?}: {}\n", name, describe(info.notes_, true));
  }
  for (const auto& [name, info] : outputs_) {
    if (!is_blank(info.notes_))
      text += fmt::format("output {:?}: {}\n", name, describe(info.notes_, false));
  }
  return text;
}

}  // namespace ferrule::preprocess
