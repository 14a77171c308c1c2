// Convolution and attention, as the graphs that cuDNN's engines recognise.
#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "devices/gpu/cuda/cudnn_graph.hpp"

namespace ferrule::gpu::cuda {
namespace {

// NVIDIA warns that the attention of 9.10.0 and 9.10.1 is faulty.
constexpr size_t kFirstSoundAttention = 91002;

// The compiled engines take a residual only before the bias.
OperationGraph convolution_graph(const Problem& problem) {
  const auto& [has_bias, has_residual, activation] = problem.ending;
  const bool has_relu = activation == Problem::Ending::Activation::relu;
  const Problem::Array& result = problem.result;
  OperationGraph graph;
  int to_come = has_bias + has_residual + has_relu;
  const auto next = [&] {
    return to_come-- > 0 ? graph.intermediate(result.view)
                         : OperationGraph::argument(2 + has_bias + has_residual, result);
  };
  Descriptor sums = graph.convolve(std::get<Problem::Convolution>(problem.operation),
                                   OperationGraph::argument(0, problem.inputs[0]),
                                   OperationGraph::argument(1, problem.inputs[1]), next());
  const auto add = [&](int64_t place, const View& view) {
    sums = graph.map(CUDNN_POINTWISE_ADD,
                     {sums, OperationGraph::argument(place, {result.type, view})}, next());
  };
  if (has_residual) add(2 + has_bias, result.view);
  if (has_bias) {
    Shape filters(result.view.rank(), 1);
    filters[1] = result.view.shape[1];
    add(2, View::dense(filters, channels_last(filters.size())));
  }
  if (has_relu) graph.map(CUDNN_POINTWISE_RELU_FWD, {sums}, next());
  return graph;
}

// The scale takes the place after the result's.
OperationGraph attention_graph(const Problem& problem) {
  const auto input = [&](int64_t i) { return OperationGraph::argument(i, problem.inputs[i]); };
  const int64_t inputs = std::ssize(problem.inputs);
  Shape shape = problem.result.view.shape;
  shape[3] = 1;
  const View by_query = View::dense(shape);
  shape[3] = problem.inputs[1].view.shape[3];
  const View by_key = View::dense(shape);

  OperationGraph graph;
  const auto map = [&](cudnnPointwiseMode_t mode, const std::vector<Descriptor>& operands,
                       const View& view) {
    return graph.map(mode, operands, graph.intermediate(view));
  };
  Descriptor scores = graph.multiply(input(0), input(1), graph.intermediate(by_key));
  scores = map(CUDNN_POINTWISE_MUL, {scores, OperationGraph::scalar(inputs + 1, 4)}, by_key);
  if (inputs > 3) scores = map(CUDNN_POINTWISE_ADD, {scores, input(3)}, by_key);
  const Descriptor peaks =
      graph.reduce(CUDNN_REDUCE_TENSOR_MAX, scores, graph.intermediate(by_query));
  const Descriptor powers =
      map(CUDNN_POINTWISE_EXP, {map(CUDNN_POINTWISE_SUB, {scores, peaks}, by_key)}, by_key);
  const Descriptor totals =
      graph.reduce(CUDNN_REDUCE_TENSOR_ADD, powers, graph.intermediate(by_query));
  // Only training reads this, but no engine knows a softmax without it.
  map(CUDNN_POINTWISE_ADD, {peaks, map(CUDNN_POINTWISE_LOG, {totals}, by_query)}, by_query);
  const Descriptor weights =
      graph.map(CUDNN_POINTWISE_DIV, {powers, totals}, graph.intermediate(by_key, element::f16));
  graph.multiply(weights, input(2), OperationGraph::argument(inputs, problem.result));
  return graph;
}

bool suits(const Descriptor& configuration, const Problem& problem) {
  const Descriptor engine =
      configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  // More than any release has kinds of.
  constexpr int64_t most_notes = 32;
  // Tensor cores would round f32 to TF32. All other notes tell of a larger or a varying error.
  const auto is_harmless = [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && problem.result.type == element::f16);
  };
  // Compiling takes about a second for each shape, which a network's many convolutions cannot have.
  const auto is_affordable = [&](cudnnBackendBehaviorNote_t note) {
    return note != CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION || problem.is<Problem::Attention>();
  };
  return std::ranges::all_of(
             engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, most_notes),
             is_harmless) &&
         std::ranges::all_of(
             engine.get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, most_notes),
             is_affordable);
}

class ExecutionPlan final : public LibraryCommand {
 public:
  ExecutionPlan(cudnnHandle_t handle, const Descriptor& configuration, const Problem& problem)
      : handle_(handle), plan_(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    plan_.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle)
        .finalize();
    if (const auto* attention = std::get_if<Problem::Attention>(&problem.operation)) {
      scale_ = attention->scale;
    }
  }

  std::string_view name() const { return scale_ ? "cudnn_attention" : "cudnn_convolution"; }
  int64_t scratch_bytes() const {
    return with_slack(plan_.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0));
  }

  void issue(CUstream stream, const Launch& /*launch*/,
             std::span<const DevicePointer> pointers) const override {
    std::vector<void*> addresses(pointers.begin(), pointers.end() - 1);
    if (scale_) addresses.push_back(const_cast<float*>(&*scale_));
    std::vector<int64_t> numbers(addresses.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    const Descriptor arguments =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, numbers)
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, scratch_among(pointers))
            .finalize();
    check_cudnn(cudnn().cudnnSetStream(handle_, stream));
    check_cudnn(cudnn().cudnnBackendExecute(handle_, plan_.handle(), arguments.handle()));
  }

 private:
  cudnnHandle_t handle_;
  Descriptor plan_;
  alignas(kRoutineAlignment) std::optional<float> scale_;
};

class Cudnn final : public Solver {
 public:
  Cudnn() { check_cudnn(cudnn().cudnnCreate(&handle_)); }

  std::string describe() const override {
    return fmt::format("cuDNN {}.{}", version_ / 10000, version_ / 100 % 100);
  }

  std::vector<Routine> propose(const Problem& problem, size_t count) override {
    const bool is_attention = problem.is<Problem::Attention>();
    if (is_attention && version_ < kFirstSoundAttention) return {};
    // The handle still has the last stream that it ran on, which may be gone.
    check_cudnn(cudnn().cudnnSetStream(handle_, nullptr));
    const OperationGraph graph =
        is_attention ? attention_graph(problem) : convolution_graph(problem);
    const Descriptor heuristic =
        Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
            .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph.finalize(handle_))
            .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_HEUR_MODE_A)
            .finalize();
    std::vector<Routine> routines;
    for (const Descriptor& configuration :
         heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                         heuristic.count_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS))) {
      if (routines.size() == count) break;
      try {
        if (!suits(configuration, problem)) continue;
        const auto plan = std::make_shared<ExecutionPlan>(handle_, configuration, problem);
        const Routine routine{plan->name(), plan, plan->scratch_bytes()};
        if (routine.scratch_bytes <= kMostScratchBytes) routines.push_back(routine);
      } catch (const Error&) {
        continue;  // the heuristic also lists some that turn out not to fit
      }
    }
    return routines;
  }

 private:
  size_t version_ = cudnn().cudnnGetVersion();
  cudnnHandle_t handle_ = nullptr;
};

}  // namespace

std::unique_ptr<Solver> open_cudnn() { return std::make_unique<Cudnn>(); }

}  // namespace ferrule::gpu::cuda
