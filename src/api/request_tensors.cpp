#include "api/request_tensors.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/growing_tensor.hpp"
#include "base/scope_exit.hpp"
#include "base/tensor_access.hpp"
#include "base/tensor_internals.hpp"
#include "ferrule/device_failure.hpp"
#include "ferrule/interruption.hpp"

namespace ferrule {
namespace {

void check_type(const Port& port, element::Type type, std::string_view kind, const Tensor& tensor) {
  require(tensor.get_element_type() == type, "{} '{}' expects {}, but got {}", kind,
          port.get_any_name(), type, tensor.get_element_type());
  require(tensor.is_sequence() == port.get_form().is_sequence, "{} '{}' expects {}", kind,
          port.get_any_name(),
          tensor.is_sequence() ? "an array, but got a sequence" : "a sequence, but got an array");
}

bool is_on_device(const Tensor& tensor) {
  return tensor && tensor.get_location().kind == MemoryLocation::Kind::device;
}

void check_input_shape(const Port& port, const Shape& shape) {
  const PartialShape& expected = port.get_partial_shape();
  // Files seldom declare the shapes of a sequence's items with care.
  if (port.get_form().is_sequence || expected.accepts(shape)) return;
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

bool reaches(const Tensor& input, const Tensor& output) {
  if (!input) return false;
  if (!input.is_sequence()) return input.data() == output.data() || overlap(input, output);
  return std::ranges::any_of(input.get_items(),
                             [&](const Tensor& item) { return reaches(item, output); });
}

Tensor zeros_for(const Port& port) {
  if (port.get_form().is_optional) return {};
  if (port.get_form().is_sequence) return Tensor::of_items(port.get_element_type(), {});
  return make_zeros(port.get_element_type(), port.get_partial_shape().get_min_shape());
}

}  // namespace

RequestTensors::RequestTensors(Ports inputs, Ports outputs, std::span<const KvCache> caches,
                               const DeviceMemory* memory)
    : inputs(inputs),
      outputs(outputs),
      inputs_(inputs.ports.size()),
      outputs_(outputs.ports.size()),
      caches_(caches),
      memory_(memory) {}

void RequestTensors::check_location(const Port& port, std::string_view kind,
                                    const Tensor& tensor) const {
  if (!is_on_device(tensor)) return;
  require(memory_ != nullptr && tensor.get_location() == memory_->location,
          "{} '{}' is on CUDA device {}, which only a model that is compiled for that GPU alone, "
          "without batching, can reach",
          kind, port.get_any_name(), tensor.get_location().device_index);
  require(tensor.is_continuous(), "{} '{}' is on the GPU, where it has to be contiguous", kind,
          port.get_any_name());
}

void RequestTensors::set_input(size_t index, const Tensor& tensor) {
  const Port& port = inputs.ports[inputs.checked(index)];
  if (tensor) {
    check_type(port, port.get_element_type(), "input", tensor);
    check_location(port, "input", tensor);
    check_input_shape(port, tensor.get_shape());
  }
  inputs_[index] = tensor;
}

void RequestTensors::set_output(size_t index, const Tensor& tensor) {
  const Port& port = outputs.ports[outputs.checked(index)];
  if (tensor) check_type(port, port.get_element_type(), "output", tensor);
  check_location(port, "output", tensor);
  outputs_[index] = {tensor, bool(tensor)};
}

Tensor RequestTensors::input(size_t index) {
  Tensor& tensor = inputs_[inputs.checked(index)];
  if (!tensor) tensor = zeros_for(inputs.ports[index]);
  return tensor;
}

Tensor RequestTensors::output(size_t index) {
  Tensor& tensor = outputs_[outputs.checked(index)].tensor;
  if (!tensor) tensor = zeros_for(outputs.ports[index]);
  return tensor;
}

void RequestTensors::check_inputs() const {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i] && inputs.ports[i].get_form().is_optional) continue;
    require(bool(inputs_[i]), "input '{}' is missing", inputs.ports[i].get_any_name());
    check_input_shape(inputs.ports[i],
                      inputs_[i].get_shape());  // it may have changed since it was set
  }
}

std::span<const Tensor> RequestTensors::lend_inputs() {
  arguments_.assign(inputs_.size(), {});
  growing_.clear();
  for (const KvCache& cache : caches_) {
    if (!is_fed_back(cache)) continue;
    growing_.push_back(cache);
    arguments_[cache.input] = as_growing(inputs_[cache.input], cache.axis);
    // If nobody else holds the last result, its place is free again.
    outputs_[cache.output] = {.is_cache = true};
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] && !arguments_[i]) arguments_[i] = continuous(inputs_[i]);
  }
  return arguments_;
}

// A growing result is strided and must not be written to, which only a loop should have to know.
bool RequestTensors::is_fed_back(const KvCache& cache) const {
  const Tensor& past = inputs_[cache.input];
  const Output& output = outputs_[cache.output];
  if (output.is_callers || past.get_size() == 0) return false;
  return is_worth_growing(past) ||
         (!allocator_ && output.tensor && output.tensor.data() == past.data());
}

bool RequestTensors::is_read(const Tensor& output) const {
  return std::ranges::any_of(arguments_,
                             [&](const Tensor& input) { return reaches(input, output); });
}

Tensor RequestTensors::grow_output(const KvCache& cache, int64_t length, bool keeps_past) {
  Output& output = outputs_[cache.output];
  Tensor present = grow(arguments_[cache.input], cache.axis, length, keeps_past);
  const element::Type type = present.get_element_type();
  if (allocator_) output.tensor = allocator_(cache.output, type, present.get_shape());
  return (output.tensor ? output.stand_in : output.tensor) = present;
}

void RequestTensors::take_back(const std::exception_ptr& error) {
  const ScopeExit let_go([&] {
    arguments_.clear();
    for (Output& output : outputs_) output.stand_in = {};
    recycler_.end_round();
  });
  try {
    if (error) std::rethrow_exception(error);
  } catch (const Interrupted&) {
    throw Cancelled("the inference was cancelled");
  } catch (const DeviceFailure& cause) {
    throw DeviceFailure(cause.what() + describe_dynamic_inputs());
  } catch (const Error& cause) {
    fail("{}{}", cause.what(), describe_dynamic_inputs());
  }
  for (const Output& output : outputs_) {
    if (output.stand_in) output.stand_in.copy_to(output.tensor);
  }
}

// The device works on copies of the inputs, so a result may take the place of one of its own size.
Tensor RequestTensors::place_on_device(size_t index, element::Type type, const Shape& shape) {
  Tensor& tensor = outputs_[index].tensor;
  const Port& port = outputs.ports[index];
  if (!tensor) {
    const auto bytes = memory_->allocate(element_count(shape) * element::size_of(type));
    return tensor = Tensor(type, shape, bytes.get(), {}, bytes, memory_->location);
  }
  check_type(port, type, "output", tensor);
  check_location(port, "output", tensor);
  concerning(fmt::format("output '{}'", port.get_any_name()), [&] {
    require(tensor.get_shape() == shape || !is_read(tensor),
            "it is an input too, and cannot take the shape {}", shape);
    tensor.set_shape(shape);
  });
  return tensor;
}

Tensor RequestTensors::new_output(size_t index, element::Type type, const Shape& shape) {
  if (type == element::string) return {type, shape};
  std::shared_ptr<std::byte> memory = recycler_.take(element_count(shape) * element_size(type));
  // Without an allocator, the tensor may have to take any later shape.
  const bool is_seed = (allocator_ || outputs_[index].is_cache) &&
                       std::ranges::count(caches_, index, &KvCache::output) > 0;
  return is_seed ? make_seed(type, shape, memory)
                 : TensorInternals::owning(type, shape, std::move(memory));
}

Tensor RequestTensors::place_output(size_t index, element::Type type, const Shape& shape) {
  Output& output = outputs_[index];
  const Port& port = outputs.ports[index];
  output.stand_in = {};  // of a device that has failed this call
  if (!output.is_callers && allocator_) {
    output.tensor = allocator_(index, type, shape);
  } else if (!output.is_callers && output.tensor) {
    output.is_cache |= output.tensor.get_shape() != shape && is_read(output.tensor);
    if (output.is_cache || output.tensor.get_element_type() != type) output.tensor = {};
  }
  if (memory_ != nullptr) {
    // Results follow the inputs to the GPU, where each is a new tensor.
    const bool follows = std::ranges::any_of(arguments_, is_on_device);
    if (!output.is_callers && !allocator_ && (follows || is_on_device(output.tensor))) {
      output.tensor = {};
    }
    if (output.tensor ? is_on_device(output.tensor) : follows) {
      return place_on_device(index, type, shape);
    }
  }
  if (!output.tensor) {
    output.tensor = new_output(index, type, shape);
    if (type != element::string && !port.get_form().is_sequence) return output.tensor;
  }
  // A later stage's result can have another type than the file declares.
  check_type(port, type, "output", output.tensor);
  // An output that is fed back as an input must not change, or move, while it is being read.
  if (type != element::string && !is_read(output.tensor)) {
    try {
      output.tensor.set_shape(shape);
    } catch (const Error& error) {
      fail("output '{}': {}", port.get_any_name(), error.what());
    }
    if (output.tensor.is_continuous() && !is_read(output.tensor)) return output.tensor;
  }
  return output.stand_in = Tensor(type, shape);
}

void RequestTensors::take_output(size_t index, const Tensor& result) {
  Output& output = outputs_[index];
  if (result && !result.is_sequence() && result.get_element_type() != element::string) {
    result.copy_to(place_output(index, result.get_element_type(), result.get_shape()));
  } else if (output.is_callers) {
    require(bool(result),
            "output '{}' is absent, so the tensor that was set for it cannot be filled",
            outputs.ports[index].get_any_name());
    output.stand_in = deep_copy(result);
  } else {
    output.tensor = result ? deep_copy(result) : result;
  }
}

std::string RequestTensors::describe_dynamic_inputs() const {
  std::vector<std::string> parts;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Port& port = inputs.ports[i];
    if (port.get_partial_shape().is_static() || !inputs_[i] || inputs_[i].is_sequence()) continue;
    parts.push_back(fmt::format("'{}' {}", port.get_any_name(), inputs_[i].get_shape()));
  }
  return parts.empty() ? "" : fmt::format(" (inputs: {})", join(parts));
}

}  // namespace ferrule
