// What a model is called and what its ports mean. All of it is kept in the model's definition.
#include <algorithm>
#include <span>

#include "api/ports.hpp"
#include "api/value_names.hpp"
#include "base/error.hpp"
#include "ferrule/model_builder.hpp"

namespace ferrule {
namespace {

const Any* find_entry(const AnyMap& map, std::span<const std::string> path) {
  const auto found = path.empty() ? map.end() : map.find(path.front());
  if (found == map.end()) return nullptr;
  if (path.size() == 1) return &found->second;
  const auto* inner = std::get_if<AnyMap>(&found->second.variant());
  return inner != nullptr ? find_entry(*inner, path.subspan(1)) : nullptr;
}

AnyMap with_entry(AnyMap map, std::span<const std::string> path, const Any& value) {
  Any& entry = map[path.front()];
  entry = path.size() == 1 ? value
                           : with_entry(entry.is<AnyMap>() ? entry.as<AnyMap>() : AnyMap(),
                                        path.subspan(1), value);
  return map;
}

// A value can be both an input and an output.
void relabel(ModelBuilder& model, const std::string& name, const auto& change) {
  require(Ports{model.inputs}.find(name) || Ports{model.outputs}.find(name),
          "the model has no input or output '{}'", name);
  for (std::vector<Port>* ports : {&model.inputs, &model.outputs}) {
    for (Port& port : *ports) {
      if (port.get_any_name() != name) continue;
      PortLabels labels = port.get_labels();
      change(port, labels);
      port = port.with_labels(std::move(labels));
    }
  }
}

std::map<size_t, size_t> batch_axes_by_input(const Model& model) {
  std::map<size_t, size_t> axes;
  for (size_t index = 0; index < model.inputs().size(); ++index) {
    const Port& input = model.input(index);
    if (!layout::has_batch(input.get_layout()) || !input.get_partial_shape().has_rank()) continue;
    axes[index] = input.get_layout().get_axis("N", input.get_partial_shape().size());
  }
  require(!axes.empty(), "no input has a layout with a batch axis; set one, such as \"N...\"");
  return axes;
}

}  // namespace

void Model::set_friendly_name(const std::string& name) {
  ModelBuilder definition = get_definition();
  definition.metadata.name = name;
  set_definition(std::move(definition));
}

Any Model::get_rt_info(const std::vector<std::string>& path) const {
  if (const Any* entry = find_entry(get_rt_info(), path)) return *entry;
  fail("the model's rt_info has no '{}'", join(path, "/"));
}

bool Model::has_rt_info(const std::vector<std::string>& path) const {
  return find_entry(get_rt_info(), path) != nullptr;
}

void Model::set_rt_info(const Any& value, const std::vector<std::string>& path) {
  require(!path.empty(), "a path into rt_info needs at least one key");
  ModelBuilder definition = get_definition();
  definition.metadata.rt_info = with_entry(get_rt_info(), path, value);
  set_definition(std::move(definition));
}

void Model::set_names(const Port& port, const std::vector<std::string>& names) {
  require(!names.empty(), "a port needs at least one name");
  const std::string& before = port.get_any_name();
  const std::string after =
      std::ranges::count(names, before) > 0 ? before : std::ranges::min(names);
  ModelBuilder definition = get_definition();
  relabel(definition, before, [](const Port&, PortLabels& labels) { labels.aliases.clear(); });
  for (const std::string& name : names) {
    require(name == before || !uses_name(definition, name), "the name '{}' is taken", name);
  }
  relabel(definition, before, [&](const Port&, PortLabels& labels) {
    labels.aliases = names;
    erase(labels.aliases, after);
  });
  rename_value(definition, before, after);
  set_definition(std::move(definition));
}

void Model::set_layout(const Port& port, const Layout& layout) {
  ModelBuilder definition = get_definition();
  relabel(definition, port.get_any_name(), [&](const Port& found, PortLabels& labels) {
    const PartialShape& shape = found.get_partial_shape();
    if (shape.has_rank()) layout.get_names(shape.size());  // which checks the rank
    labels.layout = layout;
  });
  set_definition(std::move(definition));
}

Dimension get_batch(const std::shared_ptr<const Model>& model) {
  Dimension batch;
  for (const auto& [index, axis] : batch_axes_by_input(*model)) {
    const Port& input = model->input(index);
    const Dimension& own = input.get_partial_shape()[axis];
    require(own.compatible(batch), "input '{}' has a batch of {}, but another has {}",
            input.get_any_name(), own.to_string(), batch.to_string());
    if (own.refines(batch)) batch = own;
  }
  return batch;
}

void set_batch(const std::shared_ptr<Model>& model, const Dimension& batch) {
  std::map<size_t, PartialShape> shapes;
  for (const auto& [index, axis] : batch_axes_by_input(*model)) {
    shapes[index] = model->input(index).get_partial_shape();
    shapes[index][axis] = batch;
  }
  model->reshape(shapes);
}

}  // namespace ferrule
