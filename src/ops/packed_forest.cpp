#include "ops/packed_forest.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/dispatch.hpp"

namespace ferrule::ops {
namespace {

using Test = Trees::Test;

constexpr int64_t kMostEntries = std::numeric_limits<int32_t>::max();

uint32_t next_index(size_t size) {
  require(size < kMostEntries, "the trees have more than {} nodes or votes", kMostEntries);
  return size;
}

bool counts(const Trees::Vote& vote, const PackedForest& forest) {
  return vote.weight != forest.abstention();
}

// The opposite of one of the other tests.
bool is_negated(Test test) {
  return test == Test::greater || test == Test::greater_equal || test == Test::not_equal;
}

template <class T>
class Packer {
 public:
  Packer(const Trees& source, PackedForest& forest)
      : source_(source),
        forest_(forest),
        tables_(forest.tables.emplace<PackedNodes<T>>()),
        states_(source.nodes.size()),
        subtrees_(source.nodes.size()) {}

  PackedForest::Tree pack_tree(size_t root) {
    // Children before their parents, and with no recursion, since a tree may be very deep.
    std::vector<size_t> path;
    const auto enter = [&](size_t index) {
      require(index < states_.size(), "there is no node {}, only {}", index, states_.size());
      require(states_[index] != State::entered, "the trees have a cycle through node {}", index);
      if (states_[index] == State::packed) return false;
      states_[index] = State::entered;
      path.push_back(index);
      return true;
    };
    enter(root);
    while (!path.empty()) {
      const Trees::Node& node = source_.nodes[path.back()];
      const bool is_leaf = node.test == Test::none;
      if (!is_leaf && (enter(node.if_passed) || enter(node.if_failed))) continue;
      subtrees_[path.back()] = is_leaf ? pack_leaf(node) : pack_branch(node);
      states_[path.back()] = State::packed;
      path.pop_back();
    }
    return {place(subtrees_[root]), subtrees_[root].depth};
  }

 private:
  enum class State : uint8_t { unseen, entered, packed };
  // All but its top node has its place in the table. Each parent places a copy of that.
  struct Subtree {
    PackedNodes<T>::Node top;
    uint32_t depth;
  };
  struct Range {
    Key<T> low;
    Key<T> high;
  };
  static constexpr Key<T> kLastKey = std::numeric_limits<Key<T>>::max();

  uint32_t place(const Subtree& subtree) {
    const uint32_t index = next_index(tables_.nodes.size());
    tables_.nodes.push_back(subtree.top);
    if (subtree.depth == 0) tables_.nodes.back().child = index;
    return index;
  }

  Subtree pack_leaf(const Trees::Node& leaf) {
    const uint32_t first = next_index(tables_.votes.size());
    for (const Trees::Vote& vote : leaf.votes) {
      if (counts(vote, forest_)) tables_.votes.push_back({T(vote.weight), uint32_t(vote.target)});
    }
    tables_.votes.resize(first + forest_.votes_per_leaf, {T(forest_.abstention()), 0});
    return {{first, kLastKey, 0, 0}, 0};
  }

  // The keys that pass the test, or that fail a negated one: ascending, with gaps between them.
  static std::vector<Range> ranges_of(const Trees::Node& node) {
    std::vector<Range> ranges;
    const auto add = [&](Range range) {
      if (ranges.empty() || range.low > ranges.back().high + 1) ranges.push_back(range);
      ranges.back().high = range.high;
    };
    if (node.missing_passes != is_negated(node.test)) add({kMissingKey, kMissingKey});

    std::vector<double> numbers =
        node.test == Test::member ? node.members : std::vector{node.threshold};
    erase_if(numbers, [](double number) { return std::isnan(number); });
    std::ranges::sort(numbers);
    for (const double number : numbers) {
      const Key<T> key = key_of(T(number));
      switch (node.test) {
        case Test::less_equal:
        case Test::greater: add({kMissingKey + 1, key}); break;
        case Test::less:
        case Test::greater_equal: add({kMissingKey + 1, key - 1}); break;
        default: add({key, key});
      }
    }
    // Nothing is greater than NaN either.
    if (numbers.empty() && (node.test == Test::greater || node.test == Test::greater_equal)) {
      add({kMissingKey + 1, kLastKey});
    }
    return ranges;
  }

  Subtree pack_branch(const Trees::Node& node) {
    const auto column = std::ranges::lower_bound(forest_.features, node.feature);
    const uint32_t key_offset = (1 + column - forest_.features.begin()) * Forest::kLanes;
    Subtree inside = subtrees_[node.if_passed], outside = subtrees_[node.if_failed];
    if (is_negated(node.test)) std::swap(inside, outside);
    return search(key_offset, ranges_of(node), inside, outside);
  }

  // Several ranges make a little tree of their own, which halves them at each level.
  Subtree search(uint32_t key_offset, std::span<const Range> ranges, const Subtree& inside,
                 const Subtree& outside) {
    if (ranges.empty()) return outside;
    if (ranges.size() == 1) return fork(key_offset, ranges.front(), inside, outside);
    const size_t half = ranges.size() / 2;
    const Subtree lower = search(key_offset, ranges.first(half), inside, outside);
    const Subtree upper = search(key_offset, ranges.subspan(half), inside, outside);
    return fork(key_offset, {0, ranges[half - 1].high}, lower, upper);
  }

  Subtree fork(uint32_t key_offset, Range range, const Subtree& inside, const Subtree& outside) {
    const uint32_t child = place(inside);
    place(outside);
    return {{range.low, range.high - range.low, key_offset, child},
            1 + std::max(inside.depth, outside.depth)};
  }

  const Trees& source_;
  const PackedForest& forest_;
  PackedNodes<T>& tables_;
  std::vector<State> states_;
  std::vector<Subtree> subtrees_;
};

}  // namespace

PackedForest::PackedForest(const Trees& source, element::Type type)
    : type(type), targets(source.targets), aggregate(source.aggregate), base(source.base) {
  require(targets > 0 && targets < kMostEntries, "there cannot be {} targets", targets);
  require(base.empty() || std::ssize(base) == targets, "expected {} base values, found {}", targets,
          base.size());

  std::set<int64_t> tested;
  for (const Trees::Node& node : source.nodes) {
    if (node.test != Test::none) {
      require(node.feature >= 0, "a node tests feature {}", node.feature);
      tested.insert(node.feature);
      continue;
    }
    int64_t votes = 0;
    for (const Trees::Vote& vote : node.votes) {
      require(vote.target >= 0 && vote.target < targets,
              "a leaf votes for target {}, but there are {}", vote.target, targets);
      votes += counts(vote, *this);
    }
    votes_per_leaf = std::max(votes_per_leaf, votes);
  }
  features.assign(tested.begin(), tested.end());

  visit_real(type, [&]<class T> {
    Packer<T> packer(source, *this);
    for (const size_t root : source.roots) {
      total_depth += trees.emplace_back(packer.pack_tree(root)).depth;
    }
  });
}

}  // namespace ferrule::ops
