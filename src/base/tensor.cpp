#include "ferrule/tensor.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <optional>

#include "base/error.hpp"
#include "base/system/memory.hpp"
#include "base/tensor_access.hpp"
#include "base/tensor_internals.hpp"
#include "base/weights/weight_block.hpp"

namespace ferrule {

namespace {

void require_item(element::Type type, const Tensor& item) {
  require(!item.is_sequence(), "a sequence cannot hold another");
  require(is_on_host(item), "a sequence's items have to be on the host");
  require(item.get_element_type() == type, "a sequence of {} cannot hold {}", type,
          item.get_element_type());
}

}  // namespace

struct Tensor::State {
  element::Type type;
  Shape shape;
  Strides strides;  // in bytes; empty when dense
  void* data = nullptr;
  size_t capacity = 0;
  std::shared_ptr<const void> owner;
  bool is_borrowed = false;
  MemoryLocation location;
  std::optional<std::vector<Tensor>> items;
  WeightBlock* block = nullptr;

  void reallocate(size_t bytes) {
    const auto memory = allocate(bytes);
    data = memory.get();
    capacity = bytes;
    owner = memory;
    if (type == element::string) std::memset(data, 0, bytes);
  }
};

Tensor::Tensor(element::Type type, Shape shape)
    : state_(std::make_shared<State>(State{type, std::move(shape)})) {
  state_->reallocate(get_byte_size());
}

Tensor::Tensor(element::Type type, Shape shape, void* data, Strides strides,
               std::shared_ptr<const void> owner, MemoryLocation location)
    : state_(std::make_shared<State>(State{type, std::move(shape), std::move(strides), data, 0,
                                           std::move(owner), true, location})) {
  State& state = *state_;
  state.capacity = get_byte_size();
  const int64_t size = element_size(type);
  require(data != nullptr || state.capacity == 0, "a tensor of shape {} has no data", state.shape);
  require(reinterpret_cast<uintptr_t>(data) % size == 0,
          "the data of a tensor of {} must be aligned to {} bytes", type, size);
  if (state.strides.empty()) return;

  require(state.strides.size() == state.shape.size(), "the strides {} do not suit the shape {}",
          state.strides, state.shape);
  for (size_t axis = 0; axis < state.shape.size(); ++axis) {
    require(state.shape[axis] <= 1 || state.strides[axis] % size == 0,
            "the strides {} are not whole elements of {}", state.strides, type);
  }
  if (view_of(*this).is_dense()) state.strides.clear();
}

Tensor::Tensor(const Tensor& whole, const Shape& begin, const Shape& end) {
  Shape shape = whole.get_shape();
  const Strides strides = whole.get_strides();
  bool fits = begin.size() == shape.size() && end.size() == shape.size();
  int64_t offset = 0;
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = begin[axis] >= 0 && begin[axis] <= end[axis] && end[axis] <= shape[axis];
    if (!fits) break;
    shape[axis] = end[axis] - begin[axis];
    offset += begin[axis] * strides[axis];
  }
  require(fits, "a tensor of shape {} has no region from {} to {}", whole.get_shape(), begin, end);
  std::byte* first = static_cast<std::byte*>(whole.data()) + (whole.get_size() > 0 ? offset : 0);
  *this = Tensor(whole.get_element_type(), shape, first, strides, whole.get_owner(),
                 whole.get_location());
}

Tensor Tensor::of_strings(Shape shape, std::vector<std::string> strings) {
  require(std::ssize(strings) == element_count(shape), "{} strings cannot have the shape {}",
          strings.size(), shape);
  struct Storage {
    std::vector<std::string> strings;
    std::vector<Text> elements;
  };
  const auto storage = std::make_shared<Storage>(Storage{std::move(strings)});
  for (const std::string& string : storage->strings) storage->elements.push_back({&string});
  Tensor tensor(element::string, std::move(shape), storage->elements.data(), {}, storage);
  tensor.state_->is_borrowed = false;
  return tensor;
}

Tensor Tensor::of_items(element::Type type, std::vector<Tensor> items) {
  for (const Tensor& item : items) require_item(type, item);
  Tensor sequence(type, {0});
  sequence.state_->items = std::move(items);
  return sequence;
}

Tensor::State& Tensor::state() const {
  require(state_ != nullptr, "the tensor is an empty handle");
  return *state_;
}

element::Type Tensor::get_element_type() const { return state().type; }
const Shape& Tensor::get_shape() const { return state().shape; }
MemoryLocation Tensor::get_location() const { return state().location; }
size_t Tensor::get_size() const { return element_count(state().shape); }
size_t Tensor::get_byte_size() const { return get_size() * element::size_of(state().type); }
bool Tensor::is_continuous() const { return state().strides.empty(); }
std::shared_ptr<const void> Tensor::get_owner() const { return state().owner; }

void* Tensor::data() const {
  const State& state = this->state();
  if (state.block != nullptr) state.block->keep();
  return state.data;
}

void* TensorInternals::address(const Tensor& tensor) { return tensor.state().data; }
WeightBlock*& TensorInternals::block(const Tensor& tensor) { return tensor.state().block; }

Tensor TensorInternals::with_item(Tensor sequence, int64_t position, const Tensor& item) {
  const element::Type type = sequence.get_element_type();
  require_item(type, item);
  if (sequence.state_.use_count() > 1) sequence = Tensor::of_items(type, sequence.get_items());
  std::vector<Tensor>& items = sequence.state().items.value();
  items.insert(items.begin() + position, item);
  return sequence;
}

Tensor TensorInternals::owning(element::Type type, Shape shape, std::shared_ptr<std::byte> memory) {
  std::byte* const first = memory.get();
  Tensor tensor(type, std::move(shape), first, {}, std::move(memory));
  tensor.state().is_borrowed = false;
  return tensor;
}

bool TensorInternals::is_sole_owner(const Tensor& tensor) {
  const Tensor::State& state = tensor.state();
  return !state.is_borrowed && tensor.state_.use_count() == 1 && state.owner.use_count() == 1;
}

Strides Tensor::get_strides() const {
  if (!is_continuous()) return state().strides;
  return in_bytes(View::dense(state().shape).strides, state().type);
}

void* Tensor::checked_data(element::Type expected) const {
  require(state().type == expected, "the tensor holds {}, not {}", state().type, expected);
  return data();
}

void Tensor::set_shape(const Shape& shape) {
  State& state = this->state();
  if (shape == state.shape) return;
  require(is_continuous(), "a strided tensor of shape {} cannot take the shape {}", state.shape,
          shape);
  const size_t bytes = element_count(shape) * element::size_of(state.type);
  if (bytes > state.capacity) {
    require(!state.is_borrowed, "the shape {} needs {} bytes, but the tensor's buffer has {}",
            shape, bytes, state.capacity);
    state.reallocate(bytes);
  }
  state.shape = shape;
}

std::vector<std::string> Tensor::get_strings() const {
  const Tensor dense = continuous(*this);
  const auto* elements = static_cast<const Text*>(dense.checked_data(element::string));
  std::vector<std::string> strings(get_size());
  std::transform(elements, elements + get_size(), strings.begin(), std::mem_fn(&Text::view));
  return strings;
}

bool Tensor::is_sequence() const { return state().items.has_value(); }

const std::vector<Tensor>& Tensor::get_items() const {
  require(is_sequence(), "the tensor is an array, not a sequence");
  return *state().items;
}

void Tensor::copy_to(Tensor destination) const {
  require(destination.get_element_type() == state().type, "cannot copy {} into a tensor of {}",
          state().type, destination.get_element_type());
  require(destination.is_sequence() == is_sequence(), "only one of the tensors is a sequence");
  if (is_sequence() || state().type == element::string) {
    destination.state() = std::move(deep_copy(*this).state());
    return;
  }
  destination.set_shape(state().shape);
  const Tensor source = overlap(*this, destination) ? clone(*this) : *this;
  copy_elements(source, destination);
}

}  // namespace ferrule
