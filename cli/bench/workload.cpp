#include "bench/workload.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "bench/given_inputs.hpp"
#include "bench/shape_flags.hpp"
#include "ferrule/error.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

/// What the command line says of one input. Each list is cycled, and may be empty.
struct Source {
  Port port;
  std::vector<Shape> data_shapes;
  std::vector<GivenInput> files;

  const GivenInput* file(size_t turn) const {
    return files.empty() ? nullptr : &files[turn % files.size()];
  }

  /// As far as it is settled.
  PartialShape shape(size_t turn) const {
    if (!data_shapes.empty()) return checked(data_shapes[turn % data_shapes.size()], "-data_shape");
    if (const GivenInput* given = file(turn); given && given->array) {
      if (given->is_image) return shape_for_image(given->array, port);
      return checked(given->array.get_shape(), fmt::format("'{}'", given->file.string()));
    }
    return port.get_partial_shape();
  }

  Shape checked(const Shape& shape, const std::string& origin) const {
    if (port.get_partial_shape().accepts(shape)) return shape;
    throw Error(fmt::format("input '{}' takes {}, but {} gives {}", port.get_any_name(),
                            port.get_partial_shape().to_string(), origin,
                            PartialShape(shape).to_string()));
  }
};

void set_batch(std::map<std::string, PartialShape>& shapes, const Model& model,
               const InputAxes& axes, int64_t batch) {
  bool has_batch_axis = false;
  for (size_t input = 0; input < model.inputs().size(); ++input) {
    const Port& port = model.input(input);
    PartialShape& shape =
        shapes.emplace(port.get_any_name(), port.get_partial_shape()).first->second;
    const std::vector<Axis> meanings = axes.of(input, shape.size());
    const auto axis = std::ranges::find(meanings, Role::batch, &Axis::role);
    if (axis == meanings.end()) continue;
    shape[axis - meanings.begin()] = batch;
    has_batch_axis = true;
  }
  if (!has_batch_axis) throw Error("-b found no batch axis: name one with -layout, as in [NC]");
}

std::vector<Source> read_sources(const Model& model, const InputOptions& options) {
  auto data_shapes = parse_data_shapes(options.data_shape, model);
  const auto files = read_given_inputs(options.files, model);
  std::vector<Source> sources;
  for (const Port& port : model.inputs()) {
    if (port.get_form().is_sequence) {
      throw Error(
          fmt::format("input '{}' is a sequence, which cannot be made up", port.get_any_name()));
    }
    if (!port.get_partial_shape().has_rank()) {
      throw Error(
          fmt::format("input '{}' has no rank: give it one with -shape", port.get_any_name()));
    }
    sources.push_back({port, data_shapes[port.get_any_name()], files[sources.size()]});
  }
  return sources;
}

void add_set(Workload& workload, const std::vector<Source>& sources, const InputAxes& axes) {
  const size_t turn = workload.sets.size();
  std::vector<PartialShape> settled;
  settled.reserve(sources.size());
  for (const Source& source : sources) settled.push_back(source.shape(turn));
  const Sizes sizes = choose_sizes(settled, axes);

  std::vector<Filling> inputs;
  std::vector<std::string> labels;
  for (const Source& source : sources) {
    const Shape& shape = sizes.shapes[inputs.size()];
    const GivenInput* given = source.file(turn);
    inputs.push_back(given ? Filling{given->as(source.port, shape), given->file.string()}
                           : make_up_input(source.port, shape, sizes));
    labels.push_back(source.port.get_any_name() + PartialShape(shape).to_string());
  }

  std::vector<std::string>& groups = workload.shape_groups;
  const std::string label = join(labels, ",");
  const size_t group = std::ranges::find(groups, label) - groups.begin();
  if (group == groups.size()) groups.push_back(label);
  workload.sets.push_back({inputs, sizes.batch, group});
}

}  // namespace

Workload prepare_workload(Model& model, const InputOptions& options) {
  const InputAxes axes(model, options.preprocessing.layout);
  std::map<std::string, PartialShape> shapes = parse_shapes(options.shape, model);
  if (options.batch > 0) set_batch(shapes, model, axes, options.batch);
  if (!shapes.empty()) model.reshape(shapes);
  add_preprocessing(model, options.preprocessing);

  const std::vector<Source> sources = read_sources(model, options);
  size_t turns = 1;
  for (const Source& source : sources) {
    turns = std::max({turns, source.data_shapes.size(), source.files.size()});
  }
  Workload workload;
  while (workload.sets.size() < turns) add_set(workload, sources, axes);
  return workload;
}

}  // namespace ferrule::cli
