#pragma once

#include <bit>
#include <limits>
#include <variant>

#include "ops/forest.hpp"

// Trees in the form in which they are walked. Numbers become unsigned keys, and every kind of test
// becomes the one question whether a key is in a range, so that a step needs no branch.
namespace ferrule::ops {

template <class T>
using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

inline constexpr int kMissingKey = 0;

/// Adjacent numbers have adjacent keys, both zeros have the same, and NaN is below them all.
template <class T>
Key<T> key_of(T number) {
  constexpr auto sign = std::bit_cast<Key<T>>(T(-0.0));
  constexpr auto infinity = std::bit_cast<Key<T>>(std::numeric_limits<T>::infinity());
  const auto bits = std::bit_cast<Key<T>>(number);
  const Key<T> magnitude = bits & ~sign, flip = Key<T>{0} - (bits >= sign);
  const Key<T> key = sign + ((magnitude ^ flip) - flip);
  return magnitude > infinity ? kMissingKey : key;
}

template <class T>
struct PackedNodes {
  /// A leaf is its own first child and spans every key, so a walk that reaches it stays there.
  struct Node {
    Key<T> low;  // of a leaf: the index of its first vote
    Key<T> span;
    /// Where the key is in a tile of [1 + used features, lanes]. Only leaves have 0.
    uint32_t key_offset;
    /// The child for keys from `low` to `low + span`. The other child follows it.
    uint32_t child;
  };
  struct Vote {
    T weight;
    uint32_t target;
  };

  std::vector<Node> nodes;
  std::vector<Vote> votes;
};

struct PackedForest {
  struct Tree {
    uint32_t root;
    uint32_t depth;
  };

  PackedForest(const Trees& source, element::Type type);

  bool adds() const { return aggregate <= Trees::Aggregate::sum; }
  /// The vote that changes nothing.
  double abstention() const { return adds() ? 0 : std::numeric_limits<double>::quiet_NaN(); }

  element::Type type;
  int64_t targets;
  Trees::Aggregate aggregate;
  std::vector<double> base;
  std::vector<Tree> trees;
  /// Those that some node tests, ascending.
  std::vector<int64_t> features;
  /// Leaves that have fewer are filled up with abstentions, so that this count is predictable.
  int64_t votes_per_leaf = 1;
  int64_t total_depth = 0;
  std::variant<PackedNodes<float>, PackedNodes<double>> tables;
};

}  // namespace ferrule::ops
