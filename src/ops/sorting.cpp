#include "ops/sorting.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "base/checkpoints.hpp"
#include "base/dispatch.hpp"
#include "ops/checks.hpp"
#include "ops/lanes.hpp"

namespace ferrule::ops {
namespace {

// Keys are in the order of their numbers, so that sorting is compiled once for all types.
template <class T>
int64_t key_of(T number) {
  using Limits = std::numeric_limits<int64_t>;
  if constexpr (std::floating_point<T>) {
    if (std::isnan(number)) return Limits::max();
    const auto size = std::bit_cast<int64_t>(std::abs(static_cast<double>(number)));
    return number < 0 ? -size : size;
  } else if constexpr (std::same_as<T, uint64_t>) {
    return static_cast<int64_t>(number) ^ Limits::min();
  } else {
    return number;  // NOLINT(bugprone-signed-char-misuse): an i8 is a number, and keeps its sign
  }
}

// The best of the elements that it is offered in order. It lets candidates pile up and then drops
// the worse ones all at once, which takes constant time for each, unlike a heap.
class Shortlist {
 public:
  struct Entry {
    int64_t rank;  // the lower, the better
    int64_t index;

    bool operator<(const Entry& other) const {
      return rank < other.rank || (rank == other.rank && index < other.index);
    }
  };

  explicit Shortlist(int64_t count) : count_(count) { entries_.reserve(2 * count); }

  void clear() { entries_.clear(); }
  bool is_full() const { return std::ssize(entries_) == 2 * count_; }
  void add(Entry entry) { entries_.push_back(entry); }
  /// Returns the index of the worst that stays.
  [[gnu::noinline]] int64_t prune() {
    std::nth_element(entries_.begin(), entries_.begin() + count_ - 1, entries_.end());
    entries_.resize(count_);
    return entries_.back().index;
  }
  [[gnu::noinline]] const std::vector<Entry>& sorted() {
    prune();
    std::sort(entries_.begin(), entries_.end());
    return entries_;
  }

 private:
  int64_t count_;
  std::vector<Entry> entries_;
};

// The first index from `index` on whose element may beat `bar`, or `length`.
template <class T>
int64_t next_contender(const T* x, Lanes::Walk walk, int64_t index, int64_t length, T bar,
                       bool takes_least) {
  while (index < length && (takes_least ? x[walk[index]] >= bar : x[walk[index]] <= bar)) ++index;
  return index;
}

template <class T>
void offer_lane(const T* x, Lanes::Walk walk, int64_t length, bool takes_least, Shortlist& list) {
  std::optional<T> bar;
  for (int64_t i = 0; i < length;) {
    const int64_t key = key_of(x[walk[i]]);
    list.add({takes_least ? key : ~key, i++});
    if (list.is_full()) bar = x[walk[list.prune()]];
    if (bar) i = next_contender(x, walk, i, length, *bar, takes_least);
  }
}

std::vector<int64_t> keys_of(const Array& array) {
  std::vector<int64_t> keys(array.size());
  if (array.type != element::string) {
    visit_number(array.type, [&]<class T> {
      std::transform(array.data<T>(), array.data<T>() + keys.size(), keys.begin(), key_of<T>);
    });
    return keys;
  }
  const std::span texts(array.data<Text>(), keys.size());
  std::map<std::string_view, int64_t> ranks;
  for (const Text text : texts) ranks[text.view()];
  for (int64_t next = 0; auto& [text, rank] : ranks) rank = next++;
  std::ranges::transform(texts, keys.begin(), [&](Text text) { return ranks[text.view()]; });
  return keys;
}

}  // namespace

std::vector<ValueInfo> TopK::infer(Inputs inputs) const {
  const ValueInfo &data = inputs[0], &given = inputs[1];
  require_axis(axis, data);
  require(given.type == element::i64 && may_equal(product(given.shape), 1),
          "k must be one i64, not {} {}", given.type, given.shape);
  Dims shape = data.shape;
  const Dim& count = shape[axis] = given.contents ? given.contents->front() : Dim::unknown();
  const Dim& length = data.shape[axis];
  require(!count.is_constant() ||
              (count.value() >= 0 && (!length.is_constant() || count.value() <= length.value())),
          "cannot take {} elements from axis {} of {}", count, axis, data.shape);
  return {{data.type, shape}, {element::i64, shape}};
}

void TopK::evaluate(Arrays inputs, Arrays outputs) const {
  const Lanes lanes(inputs[0], axis), results(outputs[0], axis);
  Shortlist list(results.length);
  visit_number(inputs[0].type, [&]<class T> {
    const T* x = inputs[0].data<T>();
    for (int64_t lane = 0; lane < lanes.count(); ++lane) {
      const Lanes::Walk from = lanes.walk(lane), to = results.walk(lane);
      list.clear();
      offer_lane(x, from, lanes.length, takes_least, list);
      for (int64_t place = 0; const Shortlist::Entry& entry : list.sorted()) {
        outputs[0].data<T>()[to[place]] = x[from[entry.index]];
        outputs[1].data<int64_t>()[to[place++]] = entry.index;
      }
    }
  });
}

std::vector<ValueInfo> GroupRows::infer(Inputs inputs) const {
  require(inputs[0].rank() == 2, "expected a matrix, found {}", inputs[0].shape);
  const ValueInfo per_row{element::i64, {inputs[0].shape[0]}};
  return {{element::i64, {1}}, per_row, per_row, per_row};
}

void GroupRows::evaluate(Arrays inputs, Arrays outputs) const {
  const int64_t rows = inputs[0].shape[0], width = inputs[0].shape[1];
  const std::vector<int64_t> keys = keys_of(inputs[0]);
  Checkpoints checkpoints;
  const auto precedes = [&](int64_t a, int64_t b) {
    checkpoints.before(1);
    const int64_t *first = keys.data() + a * width, *second = keys.data() + b * width;
    return std::lexicographical_compare(first, first + width, second, second + width);
  };
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, precedes);

  std::vector<int64_t> leader_of(rows), leaders;  // a group's leader is its first row
  for (const int64_t row : order) {
    if (leaders.empty() || precedes(leaders.back(), row)) leaders.push_back(row);
    leader_of[row] = leaders.back();
  }
  if (!is_sorted) std::ranges::sort(leaders);

  int64_t *groups = outputs[1].data<int64_t>(), *firsts = outputs[2].data<int64_t>();
  int64_t* sizes = outputs[3].data<int64_t>();
  *outputs[0].data<int64_t>() = std::ssize(leaders);
  std::fill(std::ranges::copy(leaders, firsts).out, firsts + rows, 0);
  std::fill_n(sizes, rows, 0);
  for (int64_t group = 0; group < std::ssize(leaders); ++group) groups[leaders[group]] = group;
  for (int64_t row = 0; row < rows; ++row) {
    groups[row] = groups[leader_of[row]];
    ++sizes[groups[row]];
  }
}

}  // namespace ferrule::ops
