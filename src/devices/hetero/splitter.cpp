#include "devices/hetero/splitter.hpp"

#include <algorithm>

#include "config/device_name.hpp"
#include "devices/hetero/report.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::hetero {
namespace {

std::map<std::string, size_t> find_affinities(const TracedModel& model,
                                              std::span<const Member> members) {
  std::vector<std::string> names;
  for (const Member& member : members) names.push_back(member.name());
  std::map<std::string, size_t> numbers;
  for (const auto& [node, device] : model.affinities()) {
    const auto found = std::ranges::find_if(
        names, [&wanted = device](const std::string& name) { return covers(wanted, name); });
    require(found != names.end(), "node '{}' has the affinity '{}', but HETERO's devices are {}",
            node, device, join(names));
    numbers[node] = found - names.begin();
  }
  return numbers;
}

}  // namespace

Splitter::Splitter(const TracedModel& model, std::vector<Member> members, Settings settings)
    : is_whole_(!model.is_staged()),
      operations_(model.operations()),
      affinities_(find_affinities(model, members)),
      placer_(std::move(members),
              [this](const Origin& origin) -> std::optional<size_t> {
                if (!affinities_.contains(owner_of(origin))) return std::nullopt;
                return affinities_.at(owner_of(origin));
              }),
      settings_(std::move(settings)) {
  if (model.has_script()) owners_ = model.script().owners;
  if (!is_whole_) {
    for (const Instruction& instruction :
         std::span(model.script().main.instructions).subspan(model.opening().trace.end)) {
      later_nodes_.push_back(instruction.origin->name);
    }
    settings_.remark(
        fmt::format("The model runs in stages, and each is placed when a run first reaches it. {} "
                    "does what lies between.",
                    this->members()[host()].name()));
  }
  if (settings_.get(hint::model_distribution_policy) ==
      hint::ModelDistributionPolicy::PIPELINE_PARALLEL) {
    placer_.limit_by_memory(Dataflow(model.graph()));
  }
}

// The nodes of a subgraph go by the name of the model's node that holds it.
const std::string& Splitter::owner_of(const Origin& origin) const {
  return owners_.contains(&origin) ? owners_.at(&origin)->name : origin.name;
}

size_t Splitter::host() const {
  const auto found = std::ranges::find_if(
      members(), [](const Member& member) { return member.device->supports_everything(); });
  require(found != members().end(), "{}; add the CPU to the list",
          is_whole_ ? "no device in the list can hold the model's outputs"
                    : "no device in the list can run a model in stages");
  return found - members().begin();
}

NodeDevices Splitter::rehearse(const Graph& opening) {
  const Dataflow flow(opening);
  record(flow, placer_.place(flow, is_whole_));
  return node_devices();
}

Pipeline Splitter::compile(const Graph& graph) {
  const std::lock_guard lock(mutex_);
  const Dataflow flow(graph);
  Placement placement = placer_.place(flow, is_whole_);
  Partition& parts = placement.parts;
  const std::vector<std::vector<size_t>> outputs = share_out_outputs(flow, parts);
  const std::vector<ModelCost> costs =
      costs_of_groups(flow, ModelCost::of(graph), parts.part_of, outputs.size());

  Pipeline pipeline{{}, graph.value_count(), {}};
  for (const Value input : graph.inputs()) pipeline.inputs.push_back(input.id());
  for (size_t part = 0; part < outputs.size(); ++part) {
    Subgraph cut = is_whole_ && outputs.size() == 1 ? Subgraph{rewrite(graph, {}), {}}
                                                    : cut_out(flow, parts, part, outputs[part]);
    const auto model = std::make_shared<const TracedModel>(std::move(cut.graph), costs[part]);
    pipeline.parts.push_back({members()[parts.device_of[part]].compile(model), cut.wiring});
  }
  record(flow, placement);
  record_members(pipeline, parts, costs);
  return pipeline;
}

// An output comes from the part that makes it. The last gives those that no work makes, unless it
// cannot hold them, and then one more is added.
std::vector<std::vector<size_t>> Splitter::share_out_outputs(const Dataflow& flow,
                                                             Partition& parts) const {
  const Values& values = flow.graph().outputs();
  const size_t last = !parts.device_of.empty() ? parts.device_of.back() : is_whole_ ? 0 : host();
  const bool fits = std::ranges::all_of(values, [&](Value value) {
    return flow.maker_of(value.id()) != Dataflow::kCaller ||
           members()[last].device->supports(value.type());
  });
  if (!fits || parts.device_of.empty()) parts.device_of.push_back(fits ? last : host());

  std::vector<std::vector<size_t>> outputs(parts.device_of.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t maker = flow.maker_of(values[i].id());
    (maker == Dataflow::kCaller ? outputs.back() : outputs[parts.part_of[maker]]).push_back(i);
  }
  return outputs;
}

void Splitter::record(const Dataflow& flow, const Placement& placement) {
  const bool is_opening = described_.empty();
  // A stage can be compiled again, for other types or lengths.
  if (!described_.insert(flow.work().empty() ? nullptr : flow.work().front()->origin.get()).second)
    return;
  for (size_t work = 0; work < flow.work().size(); ++work) {
    // A node whose subgraph is on several devices counts for the last in the list.
    size_t& member = working_nodes_[owner_of(*flow.work()[work]->origin)];
    member = std::max(member, placement.parts.device_of[placement.parts.part_of[work]]);
  }
  part_count_ += std::ssize(placement.parts.device_of);
  std::vector<std::string> lines = describe_parts(flow, placement, members());
  if (!is_opening) lines.insert(lines.begin(), "A later stage:");
  for (const std::string& line : lines) {
    settings_.remark(line);
    if (!is_opening) settings_.log(log::Level::INFO, line);
  }
  node_devices_.reset();
  if (is_opening) warn_of_idle_affinities();
}

void Splitter::record_members(const Pipeline& pipeline, const Partition& parts,
                              std::span<const ModelCost> costs) {
  if (all_parts_.size() == all_parts_.capacity())
    erase_if(all_parts_, [](const auto& part) { return part.expired(); });
  for (size_t part = 0; part < costs.size(); ++part) {
    all_parts_.emplace_back(pipeline.parts[part].executable);
    const size_t member = parts.device_of[part];
    if (std::ranges::count(in_use_, member, [](auto& use) { return use.first; }) > 0) continue;
    size_t heaviest = part;
    for (size_t other = part; other < costs.size(); ++other) {
      if (parts.device_of[other] == member &&
          costs[other].total().flops > costs[heaviest].total().flops) {
        heaviest = other;
      }
    }
    in_use_.emplace_back(member, pipeline.parts[heaviest].executable);
  }
}

const NodeDevices& Splitter::node_devices() const {
  if (node_devices_) return *node_devices_;
  NodeDevices placed;
  for (const auto& [node, member] : working_nodes_) placed[node] = members()[member].name();
  for (const std::string& node : later_nodes_) placed.emplace(node, members()[host()].name());
  const std::string fallback = placed.empty() ? members().front().name() : placed.begin()->second;
  return node_devices_.emplace(with_idle_nodes(std::move(placed), operations_, fallback));
}

void Splitter::warn_of_idle_affinities() {
  const NodeDevices& placed = node_devices();
  std::vector<std::string> names;
  for (const auto& [node, member] : affinities_) {
    const bool is_placed = placed.contains(node) && std::ranges::count(later_nodes_, node) == 0;
    if (is_placed && placed.at(node) != members()[member].name()) names.push_back(node);
  }
  if (names.empty()) return;
  settings_.warn(fmt::format(
      "These nodes are folded, or fused with others, so their affinities have no effect: {}.",
      list_names(names)));
}

int64_t Splitter::useful_streams() const {
  const std::lock_guard lock(mutex_);
  // Later stages may go to the devices that the opening leaves unused.
  auto streams = static_cast<int64_t>(is_whole_ ? 0 : members().size() - in_use_.size());
  for (const auto& [member, part] : in_use_)
    streams += part->settings().get(optimal_number_of_infer_requests);
  return streams;
}

Settings Splitter::settings() const {
  const int64_t streams = useful_streams();
  const std::lock_guard lock(mutex_);
  Settings settings = settings_;
  settings.place_nodes(node_devices());
  settings.settle(number_of_submodels.name(), part_count_, "placement");
  int64_t widest = 1;
  for (const auto& [member, part] : in_use_) {
    settings.add_member(part->settings());
    widest =
        std::max<int64_t>(widest, settings.members().back().get(optimal_number_of_infer_requests));
  }
  const int64_t cap = settings.get(hint::num_requests);
  const char* key = optimal_number_of_infer_requests.name();
  if (settings.get(hint::performance_mode) == hint::PerformanceMode::LATENCY) {
    settings.settle(key, widest, "the most that a device asks for");
  } else if (cap > 0 && cap < streams) {
    settings.settle(key, cap, hint::num_requests.name());
  } else {
    settings.settle(key, streams, "the sum over the devices, whose parts overlap");
  }
  return settings;
}

void Splitter::set_property(const PropertyEntry& entry) {
  const std::lock_guard lock(mutex_);
  for (const auto& part : all_parts_) {
    if (const auto executable = part.lock()) executable->set_property(entry);
  }
}

}  // namespace ferrule::hetero
