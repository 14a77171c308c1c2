#include "trial.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <cstring>

#include "devices/cpu/planners.hpp"
#include "devices/gpu/backend.hpp"
#include "gpu_target.hpp"
#include "passes/optimize.hpp"
#include "passes/rewrite.hpp"
#include "runtime/planned_program.hpp"

namespace ferrule::testing {
namespace {

// scripts/emulate sets these.
int64_t number_from_environment(const char* variable, int64_t otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoll(text) : otherwise;
}

int64_t percent_of_seeds() { return number_from_environment("FERRULE_TEST_PERCENT", 100); }

Tensor before_guard_page(const Tensor& elements) {
  const int64_t page = getpagesize();
  const auto bytes = static_cast<int64_t>(elements.get_byte_size()) +
                     number_from_environment("FERRULE_TEST_GUARD_GAP", 0);
  const int64_t usable = round_up(bytes, page);
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + usable, page, PROT_NONE);
  const std::shared_ptr<void> owner(pages, [=](void* start) { munmap(start, usable + page); });
  Tensor guarded(elements.get_element_type(), elements.get_shape(), pages + usable - bytes, {},
                 owner);
  elements.copy_to(guarded);
  return guarded;
}

std::vector<Tensor> run(const Graph& graph, const Backend& backend, int threads,
                        const std::vector<Tensor>& inputs, Names& kernels, int64_t& copies) {
  std::vector<Tensor> outputs(graph.outputs().size());
  Settings settings("CPU");
  settings.give(enable_profiling(true), "test");
  const PlannedProgram program(
      graph, backend, {std::make_shared<ThreadPool>(ThreadPool::Seats(threads))}, settings);
  const OutputAllocator allocate = [&](size_t index, element::Type type, const Shape& shape) {
    const Tensor unwritten(type, shape);
    std::memset(unwritten.data(), 0x7E, unwritten.get_byte_size());
    return outputs[index] = before_guard_page(unwritten);
  };
  std::vector<ProfilingInfo> profile;
  program.create_execution()->run({0, inputs, allocate, std::atomic<bool>(), profile});
  copies = std::ranges::count(profile, "copy", &ProfilingInfo::exec_type);
  for (const ProfilingInfo& step : profile) {
    if (step.exec_type != "copy") kernels.insert(step.exec_type);
  }
  return outputs;
}

void expect_close(const Tensor& actual, const Tensor& expected, const auto& allowance) {
  ASSERT_EQ(actual.get_shape(), expected.get_shape());
  const std::vector<double> found = to_vector<double>(actual), wanted = to_vector<double>(expected);
  double largest = 0;
  for (const double value : wanted)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool is_close = std::isfinite(wanted[i])
                              ? std::abs(found[i] - wanted[i]) <= allowance(wanted[i], largest)
                          : std::isnan(wanted[i]) ? std::isnan(found[i])
                                                  : found[i] == wanted[i];
    if (!is_close) {
      FAIL() << fmt::format("element {} of {} is {}, not {}", i, expected.get_shape(), found[i],
                            wanted[i]);
    }
  }
}

}  // namespace

Tensor Trial::random(const Shape& shape, float spread) {
  Tensor tensor(element::f32, shape);
  std::uniform_real_distribution uniform(-spread, spread);
  std::generate_n(tensor.data<float>(), tensor.get_size(), [&] { return uniform(engine()); });
  return tensor;
}

Value Trial::input(const Tensor& elements) {
  PartialShape shape(elements.get_shape());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // Rewrites take a length of 1 for a broadcast, and need to know channels and the last axis.
    const bool may_vary = shape[axis] != 1 && axis != 1 && axis + 1 != shape.size();
    if (may_vary && one_in(3)) shape[axis] = Dimension();
  }
  return add_input(elements, shape);
}

Value Trial::open_input(const Tensor& elements) {
  std::vector<Dimension> shape;
  for (const int64_t length : elements.get_shape())
    shape.push_back(one_in(3) ? Dimension() : length);
  return add_input(elements, shape);
}

Shape Trial::actual_shape(Value value) const {
  Shape shape;
  for (const Dim& length : value.shape()) {
    const auto of_input = [&](Dim::Symbol s) { return inputs_[s.input].get_shape()[s.axis]; };
    shape.push_back(length.substitute(of_input).value());
  }
  return shape;
}

Value Trial::add_input(const Tensor& elements, const PartialShape& shape) {
  inputs_.push_back(before_guard_page(elements));
  return graph_.add_input({std::to_string(inputs_.size()), elements.get_element_type(), shape});
}

Value Trial::data(const Shape& shape, float spread) {
  if (shape.empty() || one_in(3)) return input(random(shape, spread));
  const int64_t cut_axis = between(0, std::ssize(shape) - 1), cut = between(0, 2);
  Shape whole = shape;
  whole[cut_axis] += cut;
  const Axes order = one_in(2) && shape.size() > 2 ? ending_with(1, all_axes(shape.size()))
                                                   : permutation(shape.size());
  Axes back(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) back[order[i]] = i;

  const Tensor stored = random(permute(whole, order), spread);
  const Value value = add_input(stored, stored.get_shape());
  return slice(transpose(value, back), cut_axis, cut, whole[cut_axis]);
}

Names Trial::check(const Values& outputs, double tolerance, double floor) {
  return compare(outputs,
                 [=](double, double largest) { return tolerance * std::max(largest, floor); });
}

Names Trial::check_each(Value output, double tolerance, double floor) {
  return compare({output}, [=](double expected, double) {
    return tolerance * std::max(std::abs(expected), floor);
  });
}

Names Trial::compare(const Values& outputs, const Allowance& allowance) {
  for (const Value output : outputs) graph_.add_output("output", output);
  Names kernels;
  const auto copy = [](const Graph& graph) { return rewrite(graph, {}); };
  const std::vector<Tensor> expected =
      run(graph_, {copy, plan_reference_kernel}, 1, inputs_, kernels, copies_);
  kernels.clear();

  const std::unique_ptr<Graph> optimized = optimize(graph_);
  const auto expect_same_on = [&](const Backend& backend, int threads) {
    const std::vector<Tensor> actual = run(*optimized, backend, threads, inputs_, kernels, copies_);
    for (size_t i = 0; i < expected.size(); ++i) expect_close(actual[i], expected[i], allowance);
  };
  if (gpu_) {
    expect_same_on(gpu::make_backend(test_driver(), *gpu_), 1);
    return kernels;
  }
  for (const cpu::InstructionSet& set : cpu::available_instruction_sets()) {
    // More threads and less cache than there are bring large models' partitions to small shapes.
    for (const int threads : {1, pick({2, 3, 7})}) {
      SCOPED_TRACE(fmt::format("{} on {} threads", set.name, threads));
      const cpu::Hardware hardware{set.kernels, threads == 1 ? 16 << 10 : 512 << 10, set.has_vnni,
                                   set.kernels->lanes == 16 && set.has_vnni == (threads > 1),
                                   allows_int16_};
      const auto plan = [&](StepBuilder& steps, const NodeTask& node) {
        return cpu::plan_node({steps, hardware}, node);
      };
      expect_same_on({cpu::fuse, plan}, threads);
    }
  }
  return kernels;
}

void for_each_seed(uint32_t count, const std::function<void(Trial&)>& body,
                   const std::optional<gpu::Target>& gpu) {
  const int64_t seeds = ceil_div(count * percent_of_seeds(), 100);
  for (uint32_t seed = 0; seed < seeds && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Trial trial(seed, gpu);
    body(trial);
  }
}

bool runs_every_seed() { return percent_of_seeds() >= 100; }

void for_each_gpu_seed(uint32_t count, const std::function<void(Trial&)>& body) {
  for_each_seed(count, body, test_target());
}

}  // namespace ferrule::testing
