#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "devices/gpu/planners.hpp"
#include "dice.hpp"
#include "ops/formula.hpp"

namespace ferrule::testing {

using Names = std::set<std::string>;

/// A generated graph with its inputs. `check` runs it as it is on the reference kernels, and then
/// optimised, on every instruction set that this CPU has and on several numbers of threads.
class Trial : public Dice {
 public:
  /// With a target, the optimised graph runs on that GPU and not on the CPU.
  explicit Trial(uint32_t seed, std::optional<gpu::Target> gpu = {})
      : Dice(seed), gpu_(std::move(gpu)) {}

  Graph& graph() { return graph_; }
  const std::vector<Tensor>& inputs() const { return inputs_; }
  bool is_on_gpu() const { return gpu_.has_value(); }
  /// As EXECUTION_MODE_HINT=PERFORMANCE does.
  void allow_int16() { allows_int16_ = true; }
  /// Uniform in [-spread, spread].
  Tensor random(const Shape& shape, float spread = 1);
  /// An input, some of whose axes are dynamic. It ends at a page that faults when it is read.
  Value input(const Tensor& elements);
  /// The same, but any axis may be dynamic, even one of length 1.
  Value open_input(const Tensor& elements);
  /// The same, but every axis is fixed.
  Value fixed_input(const Tensor& elements) { return add_input(elements, elements.get_shape()); }
  /// Random elements, often seen through a transpose or a slice.
  Value data(const Shape& shape, float spread = 1);
  Value weight(const Shape& shape, float spread = 1) {
    return graph_.add_constant(random(shape, spread));
  }

  /// With the inputs' lengths in the place of their symbols.
  Shape actual_shape(Value value) const;

  /// Expects each result within `tolerance` of its largest finite element, or of `floor` if that is
  /// more, and the same infinities and NaNs. Returns the kernels that ran, copies aside.
  Names check(const Values& outputs, double tolerance = 2e-6, double floor = 0);
  /// The same, with `tolerance` relative to each element, or to `floor` if that is more.
  Names check_each(Value output, double tolerance, double floor);
  /// The steps that only copied, in the last run of a check.
  int64_t copies() const { return copies_; }

 private:
  using Allowance = std::function<double(double expected, double largest)>;
  Value add_input(const Tensor& elements, const PartialShape& shape);
  Names compare(const Values& outputs, const Allowance& allowance);

  std::optional<gpu::Target> gpu_;
  bool allows_int16_ = false;
  int64_t copies_ = 0;
  Graph graph_;
  std::vector<Tensor> inputs_;
};

/// Runs `body` with seeds from 0, until one fails.
void for_each_seed(uint32_t count, const std::function<void(Trial&)>& body,
                   const std::optional<gpu::Target>& gpu = {});
/// The same, on `test_target`.
void for_each_gpu_seed(uint32_t count, const std::function<void(Trial&)>& body);
/// False if FERRULE_TEST_PERCENT cuts those short, so that they may miss the rarer kernels.
bool runs_every_seed();

}  // namespace ferrule::testing
