#include "ferrule/infer_request.hpp"

#include <algorithm>
#include <cstring>

#include "api/compiled_model_state.hpp"
#include "api/ports.hpp"

namespace ferrule {
namespace {

void check_type(const Port& port, std::string_view kind, const Tensor& tensor) {
  require(tensor.get_element_type() == port.get_element_type(), "{} '{}' expects {}, but got {}",
          kind, port.get_any_name(), port.get_element_type(), tensor.get_element_type());
  require(tensor.get_location() == MemoryLocation(), "{} '{}' must be in host memory", kind,
          port.get_any_name());
}

void check_input_shape(const Port& port, const Shape& shape) {
  const PartialShape& expected = port.get_partial_shape();
  if (expected.accepts(shape)) return;
  std::string cause = fmt::format("the rank is {}, not {}", shape.size(), expected.size());
  if (shape.size() == expected.size()) {
    const auto axis =
        std::ranges::mismatch(expected, shape, &Dimension::accepts).in2 - shape.begin();
    cause =
        fmt::format("dimension {} is {}, not {}", axis, shape[axis], expected[axis].to_string());
  }
  fail("input '{}' expects the shape {}, but got {}: {}", port.get_any_name(), expected.to_string(),
       shape, cause);
}

Tensor zeros_for(const Port& port) {
  Shape shape;
  for (const Dimension& dimension : port.get_partial_shape()) {
    shape.push_back(dimension.get_min_length());
  }
  Tensor tensor(port.get_element_type(), shape);
  std::memset(tensor.data(), 0, tensor.get_byte_size());
  return tensor;
}

}  // namespace

struct InferRequest::State {
  struct Output {
    Tensor tensor;
    bool is_callers = false;
    /// Where the result is computed when `tensor` will not do.
    Tensor stand_in;
  };

  explicit State(std::shared_ptr<const CompiledModel::State> compiled_model)
      : compiled(std::move(compiled_model)),
        execution(compiled->program->create_execution()),
        input_ports{compiled->model.inputs(), "input"},
        output_ports{compiled->model.outputs(), "output"},
        inputs(input_ports.ports.size()),
        outputs(output_ports.ports.size()) {}

  void infer() {
    profile.clear();
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Port& port = input_ports.ports[i];
      require(bool(inputs[i]), "input '{}' is missing", port.get_any_name());
      check_input_shape(port, inputs[i].get_shape());  // it may have changed since it was set
      arguments.push_back(continuous(inputs[i]));
    }
    try {
      execution->run({arguments, place_output, is_cancelled, profile});
    } catch (const Error& error) {
      fail("{}{}", error.what(), describe_dynamic_inputs());
    }
    for (const Output& output : outputs) {
      if (output.stand_in) output.stand_in.copy_to(output.tensor);
    }
  }

  Tensor tensor_for_output(size_t index, element::Type type, const Shape& shape) {
    Output& output = outputs[index];
    const Port& port = output_ports.ports[index];
    if (!output.is_callers && allocator) {
      output.tensor = allocator(index, type, shape);
      check_type(port, "output", output.tensor);
    } else if (!output.tensor) {
      output.tensor = Tensor(type, shape);
    }
    // An output that is fed back as an input must not change, or move, while it is being read.
    const auto is_read = [&](const Tensor& input) { return overlap(input, output.tensor); };
    const auto is_same = [&](const Tensor& input) { return input.data() == output.tensor.data(); };
    if (std::ranges::none_of(arguments, is_same)) {
      try {
        output.tensor.set_shape(shape);
      } catch (const Error& error) {
        fail("output '{}': {}", port.get_any_name(), error.what());
      }
      if (output.tensor.is_continuous() && std::ranges::none_of(arguments, is_read)) {
        return output.tensor;
      }
    }
    return output.stand_in = Tensor(type, shape);
  }

  std::string describe_dynamic_inputs() const {
    std::vector<std::string> parts;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Port& port = input_ports.ports[i];
      if (port.get_partial_shape().is_static()) continue;
      parts.push_back(fmt::format("'{}' {}", port.get_any_name(), inputs[i].get_shape()));
    }
    return parts.empty() ? "" : fmt::format(" (inputs: {})", join(parts));
  }

  void end_inference() {
    arguments.clear();
    for (Output& output : outputs) output.stand_in = {};
    is_running.store(false, std::memory_order_release);
  }

  std::shared_ptr<const CompiledModel::State> compiled;
  std::unique_ptr<Execution> execution;
  Ports input_ports;
  Ports output_ports;
  std::vector<Tensor> inputs;
  std::vector<Output> outputs;
  OutputAllocator allocator;
  std::vector<ProfilingInfo> profile;

  std::atomic<bool> is_running;
  std::atomic<bool> is_cancelled;
  std::vector<Tensor> arguments;  // the running inference's inputs, continuous
  const OutputAllocator place_output = [this](size_t index, element::Type type,
                                              const Shape& shape) {
    return tensor_for_output(index, type, shape);
  };
};

InferRequest CompiledModel::create_infer_request() const {
  state();
  return InferRequest(std::make_shared<InferRequest::State>(state_));
}

InferRequest::State& InferRequest::state() const {
  require(state_ != nullptr, "the request is an empty handle");
  require(!state_->is_running.load(std::memory_order_acquire), "the request is busy");
  return *state_;
}

void InferRequest::set_input_tensor(size_t index, const Tensor& tensor) {
  State& state = this->state();
  const Port& port = state.input_ports.ports[state.input_ports.checked(index)];
  if (tensor) {
    check_type(port, "input", tensor);
    check_input_shape(port, tensor.get_shape());
  }
  state.inputs[index] = tensor;
}

void InferRequest::set_output_tensor(size_t index, const Tensor& tensor) {
  State& state = this->state();
  const Port& port = state.output_ports.ports[state.output_ports.checked(index)];
  if (tensor) check_type(port, "output", tensor);
  state.outputs[index] = {tensor, bool(tensor)};
}

void InferRequest::set_input_tensor(const Tensor& tensor) {
  set_input_tensor(state().input_ports.only(), tensor);
}

void InferRequest::set_output_tensor(const Tensor& tensor) {
  set_output_tensor(state().output_ports.only(), tensor);
}

void InferRequest::set_tensor(std::string_view name, const Tensor& tensor) {
  const auto output = state().output_ports.find(name);
  if (output && !state().input_ports.find(name)) return set_output_tensor(*output, tensor);
  set_input_tensor(state().input_ports.index_of(name), tensor);
}

void InferRequest::set_tensor(const Port& port, const Tensor& tensor) {
  set_tensor(port.get_any_name(), tensor);
}

void InferRequest::set_output_allocator(OutputAllocator allocator) {
  state().allocator = std::move(allocator);
}

Tensor InferRequest::get_input_tensor(size_t index) {
  State& state = this->state();
  Tensor& tensor = state.inputs[state.input_ports.checked(index)];
  if (!tensor) tensor = zeros_for(state.input_ports.ports[index]);
  return tensor;
}

Tensor InferRequest::get_output_tensor(size_t index) {
  State& state = this->state();
  Tensor& tensor = state.outputs[state.output_ports.checked(index)].tensor;
  if (!tensor) tensor = zeros_for(state.output_ports.ports[index]);
  return tensor;
}

Tensor InferRequest::get_input_tensor() { return get_input_tensor(state().input_ports.only()); }
Tensor InferRequest::get_output_tensor() { return get_output_tensor(state().output_ports.only()); }

Tensor InferRequest::get_tensor(std::string_view name) {
  if (const auto input = state().input_ports.find(name)) return get_input_tensor(*input);
  return get_output_tensor(state().output_ports.index_of(name));
}

Tensor InferRequest::get_tensor(const Port& port) { return get_tensor(port.get_any_name()); }

void InferRequest::infer() {
  State& state = this->state();
  require(!state.is_running.exchange(true, std::memory_order_acquire), "the request is busy");
  const std::unique_ptr<State, decltype([](State* s) { s->end_inference(); })> ending(&state);
  state.is_cancelled.store(false, std::memory_order_relaxed);
  state.infer();
}

void InferRequest::cancel() {
  require(state_ != nullptr, "the request is an empty handle");
  state_->is_cancelled.store(true, std::memory_order_relaxed);
}

std::vector<ProfilingInfo> InferRequest::get_profiling_info() const { return state().profile; }

}  // namespace ferrule
