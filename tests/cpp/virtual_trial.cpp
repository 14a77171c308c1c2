#include "virtual_trial.hpp"

#include <gmock/gmock.h>

#include "devices/batch/batched_graph.hpp"
#include "passes/optimize.hpp"
#include "runtime/device.hpp"

namespace ferrule::testing {
namespace {

using Tensors = std::vector<Tensor>;

/// The optimised graph, in which each node has its first value's id for a name.
std::unique_ptr<Graph> with_named_nodes(const Graph& trials) {
  const auto graph = optimize(trials);
  auto named = std::make_unique<Graph>();
  Values copies;
  for (const Port& port : graph->input_ports()) copies.push_back(named->add_input(port));
  for (const Node& node : graph->nodes()) {
    if (node.op.is<Input>()) continue;
    Values inputs;
    for (const Value input : node.inputs) inputs.push_back(copies[input.id()]);
    named->set_origin(std::make_shared<const Origin>(
        Origin{std::to_string(node.first_value_id), std::string(node.op.name())}));
    std::ranges::copy(named->add_node(node.op, inputs), std::back_inserter(copies));
  }
  for (const Value output : graph->outputs()) named->add_output({}, copies[output.id()]);
  return named;
}

std::unique_ptr<Executable> compile_on(const Core& core, const std::string& device,
                                       std::unique_ptr<Graph> graph, NodeDevices affinities = {}) {
  const ModelCost cost = ModelCost::of(*graph);
  return devices_of(core)
      .open(device, {})
      .compile(std::make_shared<const TracedModel>(std::move(graph), cost, std::move(affinities)));
}

Tensors results_of(Executable& executable, Tensors inputs) {
  for (Tensor& input : inputs) input = continuous(input);
  Tensors results;
  const OutputAllocator allocate = [&](size_t index, element::Type type, const Shape& shape) {
    results.resize(std::max(results.size(), index + 1));
    return results[index] = Tensor(type, shape);
  };
  std::vector<ProfilingInfo> profile;
  executable.create_runner()->run({0, inputs, allocate, std::atomic(false), profile});
  return results;
}

void expect_near(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(actual.get_shape(), expected.get_shape());
  const auto wanted = to_vector<float>(expected);
  float largest = 1;
  for (const float x : wanted) largest = std::max(largest, std::abs(x));
  EXPECT_THAT(to_vector<float>(actual),
              ::testing::Pointwise(::testing::FloatNear(1e-5F * largest), wanted));
}

Tensor item_of(const Tensor& stack, int64_t index) {
  const View item = view_of(stack).sliced(0, index, 1);
  return with_view(stack, item.axes(1, item.rank()));
}

}  // namespace

int64_t check_cut(Trial& trial, const Values& outputs, const Core& core,
                  const std::vector<std::string>& devices) {
  for (const Value output : outputs) trial.graph().add_output({}, output);
  auto graph = with_named_nodes(trial.graph());
  NodeDevices affinities;
  for (const Node& node : graph->nodes())
    affinities[node.origin->name] = devices[trial.between(0, std::ssize(devices) - 1)];
  const auto cut = compile_on(core, "HETERO:" + join(devices, ","), std::move(graph), affinities);

  const Tensors actual = results_of(*cut, trial.inputs());
  const Tensors expected =
      results_of(*compile_on(core, "CPU", optimize(trial.graph())), trial.inputs());
  for (size_t i = 0; i < outputs.size(); ++i) expect_near(actual.at(i), expected[i]);
  return cut->settings().get(hetero::number_of_submodels);
}

void check_batched(Trial& trial, const Values& outputs, const Core& core) {
  for (const Value output : outputs) trial.graph().add_output({}, output);
  const int64_t count = trial.between(1, 4);
  Tensors stacks;
  for (const Tensor& input : trial.inputs()) {
    Shape shape = input.get_shape();
    shape.insert(shape.begin(), count);
    stacks.push_back(trial.random(shape));
  }
  auto graph = optimize(trial.graph());
  const Tensors actual = results_of(*compile_on(core, "CPU", batch::batched_graph(*graph)), stacks);

  const auto alone = compile_on(core, "CPU", std::move(graph));
  for (int64_t request = 0; request < count; ++request) {
    Tensors inputs;
    for (const Tensor& stack : stacks) inputs.push_back(item_of(stack, request));
    const Tensors expected = results_of(*alone, inputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      expect_near(item_of(actual.at(i), request), expected[i]);
  }
}

}  // namespace ferrule::testing
