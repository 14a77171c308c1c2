#include "request_pool.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ferrule/error.hpp"
#include "values.hpp"

namespace ferrule::ort {
namespace {

void give_strings(const Tensor& tensor, Ort::KernelContext context, size_t index) {
  const Shape& shape = tensor.get_shape();
  Ort::UnownedValue output = context.GetOutput(index, shape.data(), shape.size());
  size_t element = 0;
  for (const std::string& text : tensor.get_strings()) {
    std::ranges::copy(text, output.GetResizedStringTensorElementBuffer(element++, text.size()));
  }
}

}  // namespace

RequestPool::RequestPool(CompiledModel compiled, Wiring wiring)
    : compiled_(std::move(compiled)), wiring_(std::move(wiring)) {}

void RequestPool::run(Ort::KernelContext context) {
  std::unique_ptr<Caller> caller = take_caller();
  caller->context = context;
  InferRequest& request = caller->request;
  for (size_t i = 0; i < wiring_.inputs.size(); ++i) {
    request.set_input_tensor(i,
                             to_tensor(context.GetInput(wiring_.inputs[i]), Ownership::borrowed));
  }
  request.infer();
  for (size_t i = 0; i < wiring_.outputs.size(); ++i) {
    const auto& [position, type] = wiring_.outputs[i];
    if (position && type == element::string)
      give_strings(request.get_output_tensor(i), context, *position);
  }
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(caller));
}

std::unique_ptr<RequestPool::Caller> RequestPool::take_caller() {
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    std::unique_ptr<Caller> caller = std::move(idle_.back());
    idle_.pop_back();
    return caller;
  }
  auto caller = std::make_unique<Caller>(Caller{compiled_.create_infer_request()});
  caller->request.set_output_allocator([this, &context = caller->context](const auto&... output) {
    return allocate_output(context, output...);
  });
  return caller;
}

Tensor RequestPool::allocate_output(Ort::KernelContext context, size_t index, element::Type type,
                                    const Shape& shape) const {
  const auto& [position, expected] = wiring_.outputs[index];
  if (!position) return {type, shape};
  if (type != expected) {
    throw Error(fmt::format("output '{}' is {}, but ONNX Runtime expects {}",
                            compiled_.output(index).get_any_name(), to_string(type),
                            to_string(expected)));
  }
  if (type == element::string) return {type, shape};
  return {type, shape,
          context.GetOutput(*position, shape.data(), shape.size()).GetTensorMutableRawData()};
}

}  // namespace ferrule::ort
