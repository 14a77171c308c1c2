#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstddef>
#include <initializer_list>
#include <iterator>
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
  explicit SmallVector(size_t count, const T& value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> items) : SmallVector(items.begin(), items.end()) {}
  SmallVector(const std::vector<T>& items) : SmallVector(items.begin(), items.end()) {}
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    for (; first != last; ++first) emplace_back(*first);
  }
  operator std::vector<T>() const { return {begin(), end()}; }

  size_t size() const { return is_spilled() ? spilled_.size() : count_; }
  bool empty() const { return size() == 0; }
  T* data() { return is_spilled() ? spilled_.data() : within_.data(); }
  const T* data() const { return is_spilled() ? spilled_.data() : within_.data(); }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  T& operator[](size_t index) { return data()[index]; }
  T& front() { return *begin(); }
  T& back() { return end()[-1]; }
  const T& operator[](size_t index) const { return data()[index]; }
  const T& front() const { return *begin(); }
  const T& back() const { return end()[-1]; }

  void push_back(T value) {
    if (!is_spilled() && count_ < Capacity) {
      within_[count_++] = std::move(value);
    } else {
      spill(std::move(value));
    }
  }
  template <class... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    push_back(T(std::forward<Arguments>(arguments)...));
    return back();
  }
  void pop_back() { is_spilled() ? spilled_.pop_back() : void(--count_); }
  void resize(size_t count, const T& value = T()) {
    while (size() > count) pop_back();
    while (size() < count && !is_spilled()) push_back(value);
    if (is_spilled()) spilled_.resize(count, value);
  }
  void clear() { resize(0); }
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
    const std::ptrdiff_t index = first - begin();
    resize(std::move(begin() + (last - begin()), end(), begin() + index) - begin());
    return begin() + index;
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
  bool is_spilled() const { return !spilled_.empty(); }
  [[gnu::noinline]] void spill(T value) {
    spilled_.insert(spilled_.end(), within_.begin(), within_.begin() + std::exchange(count_, 0));
    spilled_.push_back(std::move(value));
  }

  std::array<T, Capacity> within_{};
  size_t count_ = 0;
  std::vector<T> spilled_;
};

}  // namespace ferrule
