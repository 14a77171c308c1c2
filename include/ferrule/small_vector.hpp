#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace ferrule {

/// Stands in for a `std::vector`, and converts to and from one, but allocates only past `Capacity`
/// elements. Planning makes thousands of shapes, and would otherwise spend most of its time in
/// malloc.
template <class T, size_t Capacity>
class SmallVector {
 public:
  using value_type = T;
  using size_type = size_t;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() = default;
  explicit SmallVector(size_t count, const T& value = T()) : SmallVector() { resize(count, value); }
  SmallVector(std::initializer_list<T> items) : SmallVector(items.begin(), items.end()) {}
  SmallVector(const std::vector<T>& items) : SmallVector(items.begin(), items.end()) {}
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) : SmallVector() {
    for (; first != last; ++first) emplace_back(*first);
  }
  operator std::vector<T>() const { return {begin(), end()}; }

  SmallVector(const SmallVector& other) : SmallVector() { copy(other); }
  SmallVector(SmallVector&& other) noexcept : SmallVector() { take(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    clear();
    copy(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    clear();
    take(other);
    return *this;
  }
  ~SmallVector() {
    clear();
    deallocate();
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t index) { return data_[index]; }
  T& front() { return *begin(); }
  T& back() { return end()[-1]; }
  const T& operator[](size_t index) const { return data_[index]; }
  const T& front() const { return *begin(); }
  const T& back() const { return end()[-1]; }

  void reserve(size_t count) {
    if (count > capacity_) [[unlikely]] {
      grow(count);
    }
  }
  void push_back(T value) {
    reserve(size() + 1);
    std::construct_at(end(), std::move(value));
    ++size_;
  }
  template <class... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    push_back(T(std::forward<Arguments>(arguments)...));
    return back();
  }
  void pop_back() { std::destroy_at(data_ + --size_); }
  // NOLINTNEXTLINE(performance-unnecessary-value-param): it may be an element, which growing moves
  void resize(size_t count, T value = T()) {
    if (count < size_) std::destroy(data_ + count, end());
    reserve(count);
    if (count > size_) std::uninitialized_fill(end(), data_ + count, value);
    size_ = static_cast<uint32_t>(count);
  }
  void clear() { std::destroy_n(data_, std::exchange(size_, 0)); }
  void assign(size_t count, const T& value) { *this = SmallVector(count, value); }

  template <std::input_iterator Iterator>
  T* insert(const T* place, Iterator first, Iterator last) {
    const std::ptrdiff_t index = place - begin(), before = end() - begin();
    for (T& item : SmallVector(first, last)) push_back(std::move(item));
    std::rotate(begin() + index, begin() + before, end());
    return begin() + index;
  }
  T* insert(const T* place, const T& value) { return insert(place, &value, &value + 1); }
  T* insert(const T* place, std::initializer_list<T> items) {
    return insert(place, items.begin(), items.end());
  }
  T* erase(const T* first, const T* last) {
    T* gap = begin() + (first - begin());
    if (first == last) return gap;
    T* rest_end = std::move(gap + (last - first), end(), gap);
    while (end() != rest_end) pop_back();
    return gap;
  }
  T* erase(const T* place) { return erase(place, place + 1); }
  friend void erase_if(SmallVector& items, auto predicate) {
    items.erase(std::remove_if(items.begin(), items.end(), predicate), items.end());
  }
  friend void erase(SmallVector& items, T value) {
    erase_if(items, [&](const T& item) { return item == value; });
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend auto operator<=>(const SmallVector& a, const SmallVector& b)
    requires std::three_way_comparable<T>
  {
    return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  T* within() { return reinterpret_cast<T*>(within_.data()); }
  bool is_spilled() const { return capacity_ > Capacity; }
  void deallocate() {
    if (is_spilled()) std::allocator<T>().deallocate(data_, capacity_);
  }

  [[gnu::noinline]] void grow(size_t count) {
    // Past what `capacity_` can count, it asks for so much that the allocator throws.
    constexpr size_t most = std::numeric_limits<uint32_t>::max();
    const size_t capacity = count > most ? std::numeric_limits<size_t>::max()
                                         : std::clamp(2 * size_t{capacity_}, count, most);
    T* larger = std::allocator<T>().allocate(capacity);
    std::uninitialized_move(begin(), end(), larger);
    std::destroy(begin(), end());
    deallocate();
    data_ = larger;
    capacity_ = static_cast<uint32_t>(capacity);
  }

  // All the room within, since a fixed size takes only a few instructions.
  void copy_bytes(const void* source) {
    std::memcpy(static_cast<void*>(data_), source, sizeof within_);
  }

  // These two start from an empty list.
  void copy(const SmallVector& other) {
    if (std::is_trivially_copyable_v<T> && other.size_ <= Capacity) [[likely]] {
      copy_bytes(other.data_);
    } else {
      reserve(other.size_);
      std::uninitialized_copy(other.begin(), other.end(), data_);
    }
    size_ = other.size_;
  }
  void take(SmallVector& other) {
    if (other.is_spilled()) [[unlikely]] {
      deallocate();
      data_ = std::exchange(other.data_, other.within());
      size_ = std::exchange(other.size_, 0);
      capacity_ = std::exchange(other.capacity_, Capacity);
      return;
    }
    if constexpr (std::is_trivially_copyable_v<T>) {
      copy_bytes(other.data_);
    } else {
      std::uninitialized_move(other.begin(), other.end(), data_);
    }
    size_ = other.size_;
  }

  alignas(T) std::array<std::byte, Capacity * sizeof(T)> within_{};
  T* data_ = within();
  uint32_t size_ = 0;
  uint32_t capacity_ = Capacity;
};

}  // namespace ferrule
