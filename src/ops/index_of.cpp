#include "ops/index_of.hpp"

#include <bit>
#include <cmath>

#include "base/dispatch.hpp"

namespace ferrule::ops {
namespace {

// What is compared: the same for equal elements.
std::string_view identity_of(Text text) { return text.view(); }
uint64_t identity_of(int64_t number) { return number; }
uint64_t identity_of(std::floating_point auto number) {
  if (std::isnan(number)) return ~uint64_t{0};
  return number == 0 ? 0 : std::bit_cast<uint64_t>(double{number});
}

void visit_key(element::Type type, auto&& visitor) {
  if (type == element::string) return visitor.template operator()<Text>();
  if (type == element::i64) return visitor.template operator()<int64_t>();
  visit_real(type, visitor);
}

}  // namespace

// Open addressing, at most a quarter full, so that nearly every search ends at its first slot.
struct IndexOf::Table {
  Tensor keys;
  int64_t size;
  int bits;
  /// Positions of keys. An empty slot has `size`.
  std::vector<int64_t> slots;

  explicit Table(const Tensor& list)
      : keys(deep_copy(list)),
        size(static_cast<int64_t>(keys.get_size())),
        bits(2 + static_cast<int>(std::bit_width(keys.get_size()))),
        slots(size_t{1} << bits, size) {
    visit_key(keys.get_element_type(), [&]<class T> {
      const auto* elements = static_cast<const T*>(keys.data());
      for (int64_t i = 0; i < size; ++i) slots[slot_for(elements[i], elements)] = i;
    });
  }

  template <class T>
  size_t slot_for(T element, const T* elements) const {
    constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;  // spreads any bits to the top ones
    auto identity = identity_of(element);
    size_t slot = std::hash<decltype(identity)>()(identity) * golden_ratio >> (64 - bits);
    while (slots[slot] != size && identity_of(elements[slots[slot]]) != identity) {
      slot = (slot + 1) & (slots.size() - 1);
    }
    return slot;
  }
};

IndexOf::IndexOf(const Tensor& keys, Strangers strangers)
    : table_(std::make_shared<const Table>(keys)), strangers_(strangers) {}

ValueInfo IndexOf::infer(Inputs inputs) const {
  const element::Type type = table_->keys.get_element_type();
  require(inputs[0].type == type, "the keys are {}, but the input is {}", type, inputs[0].type);
  return {element::i64, inputs[0].shape};
}

void IndexOf::evaluate(Arrays inputs, Arrays outputs) const {
  visit_key(inputs[0].type, [&]<class T> {
    const auto* keys = static_cast<const T*>(table_->keys.data());
    auto* position = outputs[0].data<int64_t>();
    for (const T element : std::span(inputs[0].data<T>(), inputs[0].size())) {
      *position = table_->slots[table_->slot_for(element, keys)];
      if (*position++ < table_->size || strangers_ == Strangers::allowed) continue;
      if constexpr (std::same_as<T, Text>) {
        fail("'{}' is not one of the {} known values", element.view(), table_->size);
      } else {
        fail("{} is not one of the {} known values", element, table_->size);
      }
    }
  });
}

}  // namespace ferrule::ops
