#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "bench/benchmark.hpp"
#include "bench/shape_flags.hpp"
#include "check/divergence.hpp"
#include "check/side.hpp"
#include "commands.hpp"
#include "ferrule/model_builder.hpp"
#include "input_files.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

// A machine's speed drifts, so the sides take turns.
constexpr int kTimedTurns = 5;

/// The reference's, and the candidate's.
template <class T>
using Both = std::array<T, 2>;

Both<Side> choose_sides(const CheckOptions& options) {
  const Side reference("reference", options.reference, "CPU");
  std::vector<std::string> words = options.candidate;
  if (words.empty()) {
    words = options.reference;
    words.emplace_back("EXECUTION_MODE_HINT=PERFORMANCE");
  }
  return {reference, Side("candidate", words, reference.device())};
}

struct CheckedInputs {
  std::vector<Tensor> tensors;
  /// A row for each, if they are not the user's.
  std::vector<Row> made_up;
};

CheckedInputs choose_inputs(Model& model, const CheckOptions& options) {
  if (!options.inputs.empty()) {
    if (!options.shape.empty()) model.reshape(parse_shapes(options.shape, model));
    return {read_inputs({options.inputs.begin(), options.inputs.end()}, model)};
  }
  CheckedInputs inputs;
  const Workload workload = prepare_workload(model, {.shape = options.shape});
  for (const auto& [tensor, origin] : workload.sets.front().inputs) {
    inputs.made_up.push_back(
        {model.input(inputs.tensors.size()).get_any_name(), describe_form(tensor), origin});
    inputs.tensors.push_back(tensor);
  }
  return inputs;
}

/// The first `count` of them.
std::vector<Difference> compare_outputs(Both<Side::Run>& runs, size_t count) {
  std::vector<Difference> differences(count);
  for (size_t index = 0; index < differences.size(); ++index) {
    differences[index] = measure_difference(runs[0].request.get_output_tensor(index),
                                            runs[1].request.get_output_tensor(index));
  }
  return differences;
}

// The model's own outputs stay, since the choice of a device or a precision looks at all of it.
std::shared_ptr<const Model> with_first_outputs(const Model& model,
                                                std::vector<std::string> names) {
  for (const Port& output : model.outputs()) {
    if (std::ranges::count(names, output.get_any_name()) == 0)
      names.push_back(output.get_any_name());
  }
  const auto version = std::make_shared<Model>(model);
  version->select_outputs(names);
  return version;
}

std::string format_error(double error) {
  return std::isinf(error) ? "-" : error == 0 ? "0" : fmt::format("{:.1e}", error);
}

void print_outputs(Side::Run& reference, const std::vector<Difference>& differences,
                   double tolerance) {
  std::vector<Row> rows = {{"", "", "", "error", "RMS"}};
  for (size_t index = 0; index < differences.size(); ++index) {
    const Difference& difference = differences[index];
    rows.push_back({difference.error > tolerance ? "DIVERGES" : "ok",
                    reference.compiled.output(index).get_any_name(),
                    describe_form(reference.request.get_output_tensor(index)),
                    format_error(difference.error), format_error(difference.rms_error)});
    if (!difference.remark.empty()) rows.back().push_back(difference.remark);
  }
  print_section(fmt::format("Outputs, with a tolerance of {}", tolerance), rows);
}

Both<Milliseconds> time_sides(Both<Side::Run>& runs, Seconds duration) {
  using Clock = std::chrono::steady_clock;
  Both<Latencies> latencies;
  for (int turn = 0; turn < 2 * kTimedTurns; ++turn) {
    const auto deadline = Clock::now() + duration / kTimedTurns;
    do {
      const auto start = Clock::now();
      runs[turn % 2].request.infer();
      latencies[turn % 2].add(Clock::now() - start);
    } while (Clock::now() < deadline);
  }
  return {latencies[0].percentile(kMedian), latencies[1].percentile(kMedian)};
}

// What a side asks for is not always what it gets.
std::string describe_arithmetic(const CompiledModel& compiled) {
  const std::string devices = join(compiled.get_property(execution_devices), ",");
  const std::string key = hint::inference_precision.name();
  if (std::ranges::count(compiled.get_property(supported_properties), key) == 0) {
    return "on " + devices;
  }
  return fmt::format("{} on {}", compiled.get_property(key).as<std::string>(), devices);
}

void print_sides(const Both<Side>& sides, Both<Side::Run>& runs, Seconds duration) {
  std::vector<Row> rows;
  for (const size_t side : {0, 1}) {
    rows.push_back(
        {sides[side].role(), sides[side].describe(), describe_arithmetic(runs[side].compiled)});
  }
  if (duration.count() > 0) {
    const auto [reference, candidate] = time_sides(runs, duration);
    rows[0].push_back(format_latency(reference, reference));
    rows[1].push_back(fmt::format("{}, {:.2f} times the speed",
                                  format_latency(candidate, reference), reference / candidate));
  }
  print_section("Sides", rows);
}

std::string describe_node(const Operation& node) {
  return fmt::format("{} '{}'", node.type, node.name);
}

void print_divergence(const Divergence& divergence) {
  const Difference& difference = divergence.difference;
  std::vector<Row> rows = {
      {"node", describe_node(divergence.node)},
      {"result",
       fmt::format("'{}': {}", divergence.value,
                   std::isinf(difference.error) ? difference.remark
                                                : "error " + format_error(difference.error))}};
  if (divergence.is_first && divergence.input_error) {
    rows.push_back({"inputs", "error " + format_error(*divergence.input_error)});
  }
  for (const Operation& node : divergence.fused)
    rows.push_back({"fused with", describe_node(node)});
  print_section(divergence.is_first ? "First layer that diverges"
                                    : "Earliest layer found to diverge; the search was given up",
                rows);
}

// Those of an export would reach both sides, and could make them one.
std::shared_ptr<Model> without_settings(const Model& model) {
  std::shared_ptr<Model> plain = model.get_definition().build();
  plain->set_affinities(model.get_affinities());
  return plain;
}

}  // namespace

bool check(const CheckOptions& options) {
  const Both<Side> sides = choose_sides(options);
  const Core core;
  const std::shared_ptr<Model> model = without_settings(*core.read_model(options.model));
  const CheckedInputs inputs = choose_inputs(*model, options);
  const auto run_both = [&](const std::shared_ptr<const Model>& version) {
    return Both<Side::Run>{sides[0].run(core, version, inputs.tensors),
                           sides[1].run(core, version, inputs.tensors)};
  };

  Both<Side::Run> runs = run_both(model);
  const std::vector<Difference> differences = compare_outputs(runs, model->outputs().size());
  if (!inputs.made_up.empty()) {
    print_section("Made-up inputs: errors depend on the data, so check with real ones too",
                  inputs.made_up);
  }
  print_outputs(runs[0], differences, options.tolerance);
  print_sides(sides, runs, Seconds(options.seconds));
  const auto agrees = [&](const Difference& each) { return each.error <= options.tolerance; };
  if (std::ranges::all_of(differences, agrees)) return true;

  // The search takes a while, and its own copies of the weights.
  std::fflush(stdout);
  runs = {};
  const Probe probe = [&](const std::vector<std::string>& values) {
    Both<Side::Run> probed = run_both(with_first_outputs(*model, values));
    return compare_outputs(probed, values.size());
  };
  if (const auto divergence = find_divergence(*model, differences, options.tolerance, probe)) {
    print_divergence(*divergence);
  }
  return false;
}

}  // namespace ferrule::cli
