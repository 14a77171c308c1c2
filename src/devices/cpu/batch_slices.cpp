#include "devices/cpu/batch_slices.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "devices/cpu/sample_axes.hpp"

namespace ferrule::cpu {
namespace {

/// The bytes that a graph's steps read and write.
struct Traffic {
  /// For one sample. Repeated layers are listed once.
  std::vector<Dim> steps;
  Dim activations;
  int64_t weights = 0;

  explicit Traffic(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      if (node.inputs.empty() || node.op.is_view()) continue;
      Dim step;
      const auto count = [&](Value value) {
        const Dim bytes = product(value.shape()) * element_size(value.type());
        if (value.constant()) return void(weights += bytes.value());
        step = step + with_samples(bytes, 1);
      };
      // Arithmetic on shapes does not read its inputs.
      if (!node.outputs.front().contents) std::ranges::for_each(node.inputs, count);
      count(node.output());
      activations = activations + step;
      if (std::ranges::count(steps, step) == 0) steps.push_back(std::move(step));
    }
  }
};

class SlicedExecution final : public Execution {
 public:
  SlicedExecution(const Graph& graph, std::unique_ptr<Execution> whole, int64_t cache_bytes)
      : graph_(graph), whole_(std::move(whole)), cache_bytes_(cache_bytes) {}

  void run(const Call& call) override {
    const int64_t samples = call.inputs.front().get_shape()[0];
    const int64_t slices = samples > 1 ? slice_count(call.inputs, samples) : 1;
    if (slices == 1) return whole_->run(call);

    std::vector<Tensor> inputs(call.inputs.size()), outputs(graph_.outputs().size());
    for (int64_t slice = 0; slice < slices; ++slice) {
      const Interval own = even_part(samples, slices, slice);
      const auto part_of = [&](const Tensor& all) {
        return with_view(all, view_of(all).sliced(0, own.begin, own.size()));
      };
      std::ranges::transform(call.inputs, inputs.begin(), part_of);
      const OutputAllocator allocate = [&](size_t index, element::Type type, Shape shape) {
        shape[0] = samples;
        if (!outputs[index]) outputs[index] = call.allocate_output(index, type, shape);
        return part_of(outputs[index]);
      };
      whole_->run({call.stream, inputs, allocate, call.is_cancelled, call.profile});
    }
  }

 private:
  int64_t slice_count(std::span<const Tensor> inputs, int64_t samples) {
    if (!std::exchange(is_examined_, true) && keeps_samples_apart(graph_)) traffic_.emplace(graph_);
    if (!traffic_) return 1;
    if (!std::ranges::equal(inputs, shapes_, {}, &Tensor::get_shape)) {
      slices_ = choose_slice_count(*traffic_, inputs, samples);
      shapes_.resize(inputs.size());
      std::ranges::transform(inputs, shapes_.begin(), &Tensor::get_shape);
    }
    return slices_;
  }

  int64_t choose_slice_count(const Traffic& traffic, std::span<const Tensor> inputs,
                             int64_t samples) const try {
    const auto is_alike = [&](const Tensor& input) { return input.get_shape()[0] == samples; };
    if (!std::ranges::all_of(inputs, is_alike)) return 1;
    const auto bytes = [&](const Dim& size) {
      return size.substitute([&](Dim::Symbol s) { return inputs[s.input].get_shape()[s.axis]; })
          .value();
    };
    int64_t largest = 0;
    for (const Dim& step : traffic.steps) largest = std::max(largest, bytes(step));
    if (largest <= cache_bytes_ / samples) return 1;
    // Each slice reads the weights again, so it has to save more than those. They pass through the
    // cache too, which leaves half of it.
    const int64_t least =
        ceil_div(traffic.weights, std::max<int64_t>(bytes(traffic.activations), 1));
    return ceil_div(samples, std::max({cache_bytes_ / 2 / largest, least, int64_t{1}}));
  } catch (const Error&) {
    return 1;  // the shapes do not fit each other, which planning will explain
  }

  const Graph& graph_;
  std::unique_ptr<Execution> whole_;
  int64_t cache_bytes_;
  bool is_examined_ = false;  // that waits for the first batch, which most users never send
  std::optional<Traffic> traffic_;
  std::vector<Shape> shapes_;  // of the last batch
  int64_t slices_ = 1;
};

}  // namespace

std::unique_ptr<Execution> slice_batches(const Graph& graph, std::unique_ptr<Execution> whole,
                                         int64_t cache_bytes) {
  const auto is_open = [](Value input) { return input.rank() > 0 && input.shape()[0].symbol(); };
  if (cache_bytes == 0 || graph.inputs().empty() || !std::ranges::all_of(graph.inputs(), is_open) ||
      !whole->caches().empty()) {
    return whole;
  }
  return std::make_unique<SlicedExecution>(graph, std::move(whole), cache_bytes);
}

}  // namespace ferrule::cpu
