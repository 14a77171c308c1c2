#include "base/weights/weight_block.hpp"

#include "base/digest.hpp"
#include "base/system/memory.hpp"
#include "base/tensor_access.hpp"
#include "base/tensor_internals.hpp"

namespace ferrule {
namespace {

std::atomic<int64_t> forms_added_so_far = 0;

}  // namespace

Shape followed_by_view(Shape numbers, const View& view) {
  numbers.insert(numbers.end(), view.shape.begin(), view.shape.end());
  numbers.insert(numbers.end(), view.strides.begin(), view.strides.end());
  return numbers;
}

View view_after(const Shape& parameters, size_t numbers) {
  const auto* shape = parameters.begin() + numbers;
  const auto* strides = shape + (parameters.size() - numbers) / 2;
  return {{shape, strides}, {strides, parameters.end()}};
}

Tensor WeightBlock::make(element::Type type, Shape shape, std::shared_ptr<std::byte> memory,
                         Pages pages, Record record) {
  std::byte* first = memory.get();
  const auto block = std::make_shared<WeightBlock>(
      std::move(memory), element_count(shape) * element::size_of(type), pages, std::move(record));
  Tensor tensor(type, std::move(shape), first, {}, block);
  TensorInternals::block(tensor) = block.get();
  return tensor;
}

Tensor WeightBlock::adopt(const Tensor& tensor, Pages pages, uint64_t id) {
  if (of(tensor) != nullptr || tensor.get_byte_size() < kLeastBytes || !tensor.is_continuous() ||
      tensor.get_element_type() == element::string) {
    return tensor;
  }
  return make(tensor.get_element_type(), tensor.get_shape(),
              {tensor.get_owner(), static_cast<std::byte*>(tensor.data())}, pages, {id});
}

WeightBlock* WeightBlock::of(const Tensor& tensor) { return TensorInternals::block(tensor); }

WeightBlock* WeightBlock::of_whole(const Tensor& tensor) {
  WeightBlock* block = of(tensor);
  if (block == nullptr || tensor.get_byte_size() != block->size_) return nullptr;
  return view_of(tensor).is_compact() ? block : nullptr;
}

int64_t WeightBlock::forms_added() { return forms_added_so_far.load(std::memory_order_relaxed); }

WeightBlock::WeightBlock(std::shared_ptr<std::byte> memory, size_t size, Pages pages, Record record)
    : memory_(std::move(memory)), size_(size), pages_(pages), record_(std::move(record)) {}

int64_t WeightBlock::offset_of(const Tensor& view) const {
  return static_cast<const std::byte*>(address_of(view)) - memory_.get();
}

std::optional<PackedForm> WeightBlock::find_form(uint64_t key) const {
  const std::lock_guard lock(mutex_);
  if (record_.forms.contains(key)) return record_.forms.at(key);
  const auto found = programs_forms_.find(key);
  if (found == programs_forms_.end()) return std::nullopt;
  const PackedForm form{found->second.first.lock(), found->second.second};
  return form.memory ? std::optional(form) : std::nullopt;
}

void WeightBlock::add_form(uint64_t key, const PackedForm& form) {
  const std::lock_guard lock(mutex_);
  programs_forms_[key] = {form.memory, form.size};
  ++forms_added_so_far;
}

// The latest, so that an earlier program's memory can go when that does.
void WeightBlock::accept(StandIn stand_in) {
  const std::lock_guard lock(mutex_);
  if (is_kept_ || size_ < kLeastReleasedBytes) return;
  record_.stand_in = std::move(stand_in);
  release_if_idle();
}

void WeightBlock::set_summary(const WeightSummary& summary) {
  const std::lock_guard lock(mutex_);
  record_.summary = summary;
}

WeightBlock::Record WeightBlock::record() const {
  const std::lock_guard lock(mutex_);
  Record record = record_;
  for (const auto& [key, form] : programs_forms_) {
    if (auto memory = form.first.lock()) record.forms[key] = {std::move(memory), form.second};
  }
  return record;
}

void WeightBlock::bring_back(bool for_good) {
  const std::lock_guard lock(mutex_);
  if (!is_present_) {
    const auto& [unpacker, parameters, form] = record_.stand_in.value();
    unpacker->unpack(parameters, form.memory.get(), memory_.get());
    is_present_ = true;
  }
  if (for_good) {
    record_.stand_in.reset();
    is_kept_.store(true, std::memory_order_release);
  } else {
    ++loans_;
  }
}

void WeightBlock::end_loan() {
  const std::lock_guard lock(mutex_);
  --loans_;
  release_if_idle();
}

void WeightBlock::release_if_idle() {
  if (!record_.stand_in || loans_ > 0 || !is_present_ || pages_ == Pages::borrowed) return;
  release_pages({memory_.get(), size_});
  is_present_ = pages_ == Pages::mapped;
}

Tensor on_loan(const Tensor& weight) {
  WeightBlock* block = WeightBlock::of(weight);
  if (block == nullptr) return weight;
  block->bring_back(false);
  std::shared_ptr<const void> loan(
      block, [owner = weight.get_owner()](WeightBlock* lender) { lender->end_loan(); });
  return {weight.get_element_type(), weight.get_shape(), TensorInternals::address(weight),
          weight.get_strides(), std::move(loan)};
}

WeightSummary summary_of(const Tensor& compact) {
  WeightBlock* block = WeightBlock::of_whole(compact);
  if (block != nullptr) {
    const std::lock_guard lock(block->mutex_);
    if (block->record_.summary) return *block->record_.summary;
  }
  const Tensor elements = on_loan(compact);
  const WeightSummary summary = WeightSummary::of(elements.get_element_type(), bytes_of(elements));
  if (block != nullptr) block->set_summary(summary);
  return summary;
}

uint64_t identity_of(const Tensor& tensor) {
  const WeightBlock* block = WeightBlock::of(tensor);
  Shape marks{static_cast<int64_t>(tensor.get_element_type())};
  if (block != nullptr && block->id() != 0) {
    marks.insert(marks.end(), {static_cast<int64_t>(block->id()), block->offset_of(tensor)});
  } else {
    const Tensor dense = continuous(on_loan(tensor));
    marks.push_back(static_cast<int64_t>(checksum_of(bytes_of(dense))));
  }
  marks = followed_by_view(std::move(marks), view_of(tensor));
  return checksum_of(std::as_bytes(std::span(marks)));
}

}  // namespace ferrule
