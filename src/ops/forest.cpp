#include "ops/forest.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/dispatch.hpp"
#include "ops/packed_forest.hpp"

namespace ferrule::ops {
namespace {

constexpr int64_t kLanes = Forest::kLanes;
using Positions = std::array<uint32_t, kLanes>;

int64_t keys_per_row(const PackedForest& forest) { return 1 + std::ssize(forest.features); }

int64_t key_bytes(const PackedForest& forest, int64_t rows) {
  return round_up(rows, kLanes) * keys_per_row(forest) * element_size(forest.type);
}

double combine(Trees::Aggregate aggregate, double total, double weight) {
  switch (aggregate) {
    case Trees::Aggregate::min: return std::fmin(total, weight);
    case Trees::Aggregate::max: return std::fmax(total, weight);
    default: return total + weight;
  }
}

// Takes a block of rows through trees. Its keys are in tiles of [keys per row, lanes].
template <class T>
class TreeWalker {
 public:
  TreeWalker(const PackedForest& forest, void* keys, double* totals)
      : forest_(forest),
        nodes_(std::get<PackedNodes<T>>(forest.tables).nodes.data()),
        votes_(std::get<PackedNodes<T>>(forest.tables).votes.data()),
        keys_(static_cast<Key<T>*>(keys)),
        totals_(totals) {}

  void load(int64_t row, const T* numbers) const {
    Key<T>* key = keys_of(row);
    *key = kMissingKey;
    for (const int64_t feature : forest_.features) *(key += kLanes) = key_of(numbers[feature]);
  }

  void walk_tile(int64_t first_row, const PackedForest::Tree& tree) const {
    Positions roots;
    roots.fill(tree.root);
    vote(descend<1>(roots, tree.depth, keys_of(first_row)), kLanes, first_row, forest_.targets);
  }

  // `trees` are at most as many as the lanes.
  void walk_row(int64_t row, std::span<const PackedForest::Tree> trees) const {
    Positions roots;
    uint32_t depth = 0;
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const PackedForest::Tree& tree = trees[std::min(lane, trees.size() - 1)];
      roots[lane] = tree.root;
      depth = std::max(depth, tree.depth);
    }
    vote(descend<0>(roots, depth, keys_of(row)), std::ssize(trees), row, 0);
  }

 private:
  Key<T>* keys_of(int64_t row) const {
    const int64_t lane = row % kLanes;
    return keys_ + (row - lane) * keys_per_row(forest_) + lane;
  }

  // Each lane has the next row, or with a `RowStep` of 0, the same.
  template <int RowStep>
  Positions descend(Positions at, uint32_t depth, const Key<T>* keys) const {
    for (uint32_t any_branch = 1; depth > 0 && any_branch != 0; --depth) {
      any_branch = 0;
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane) {
        const auto& node = nodes_[at[lane]];
        const Key<T> key = (keys + lane * RowStep)[node.key_offset];
        at[lane] = node.child + (key - node.low > node.span);
        any_branch |= node.key_offset;
      }
    }
    return at;
  }

  void vote(const Positions& leaves, int64_t lanes, int64_t row, int64_t lane_stride) const {
    const auto cast_votes = [&](Trees::Aggregate aggregate, int64_t count) {
      double* totals = totals_ + row * forest_.targets;
      for (int64_t lane = 0; lane < lanes; ++lane, totals += lane_stride) {
        for (const auto& vote : std::span(votes_ + nodes_[leaves[lane]].low, count)) {
          totals[vote.target] = combine(aggregate, totals[vote.target], vote.weight);
        }
      }
    };
    // The constants give the usual cases loops of their own.
    if (!forest_.adds()) return cast_votes(forest_.aggregate, forest_.votes_per_leaf);
    if (forest_.votes_per_leaf == 1) return cast_votes(Trees::Aggregate::sum, 1);
    cast_votes(Trees::Aggregate::sum, forest_.votes_per_leaf);
  }

  const PackedForest& forest_;
  const PackedNodes<T>::Node* nodes_;
  const PackedNodes<T>::Vote* votes_;
  Key<T>* keys_;
  double* totals_;
};

}  // namespace

Forest::Forest(const Trees& trees, element::Type type)
    : packed_(std::make_shared<const PackedForest>(trees, type)) {}

ValueInfo Forest::infer(Inputs inputs) const {
  const ValueInfo& input = inputs[0];
  require(input.type == packed_->type && input.rank() == 2, "expected a matrix of {}, found {} {}",
          packed_->type, input.type, input.shape);
  if (const Dim& width = input.shape[1]; width.is_constant() && !packed_->features.empty()) {
    require(packed_->features.back() < width.value(),
            "a node tests feature {}, but the input has {}", packed_->features.back(), width);
  }
  return {input.type, {input.shape[0], packed_->targets}};
}

void Forest::evaluate(Arrays inputs, Arrays outputs) const {
  const int64_t rows = inputs[0].shape[0];
  std::vector<std::byte> scratch(scratch_bytes(rows));
  predict(inputs[0], {0, rows}, outputs[0], scratch.data());
}

int64_t Forest::tree_count() const { return std::ssize(packed_->trees); }

int64_t Forest::cycles_per_row() const {
  return 2 * (packed_->total_depth + tree_count() * packed_->votes_per_leaf) +
         4 * (keys_per_row(*packed_) + packed_->targets);
}

int64_t Forest::block_rows() const {
  // Each block fetches every tree anew, and its keys and totals should stay in the second cache.
  constexpr int64_t budget = int64_t{128} * 1024;
  const int64_t tile_bytes = key_bytes(*packed_, kLanes) + kLanes * packed_->targets * 8;
  return kLanes * std::clamp<int64_t>(budget / tile_bytes, 1, 128);
}

int64_t Forest::scratch_bytes(int64_t rows) const {
  rows = std::min(rows, block_rows());
  return key_bytes(*packed_, rows) + rows * packed_->targets * int64_t{sizeof(double)};
}

void Forest::predict(const Array& input, Interval rows, const Array& output, void* scratch) const {
  const int64_t size = std::min(rows.size(), block_rows());
  auto* const totals = static_cast<double*>(scratch);
  for (int64_t first = rows.begin; first < rows.end; first += size) {
    const Interval block{first, std::min(first + size, rows.end)};
    tally(input, block, {0, tree_count()}, totals, totals + size * packed_->targets);
    conclude(totals, 1, block, output);
  }
}

void Forest::tally(const Array& input, Interval rows, Interval trees, double* totals,
                   void* scratch) const {
  std::fill_n(totals, rows.size() * packed_->targets, packed_->abstention());
  const auto own = std::span(packed_->trees).subspan(trees.begin, trees.size());
  const int64_t tiled_rows = rows.size() / kLanes * kLanes;
  visit_real(packed_->type, [&]<class T> {
    const TreeWalker<T> walker(*packed_, scratch, totals);
    for (int64_t row = 0; row < rows.size(); ++row) {
      walker.load(row, input.data<T>() + (rows.begin + row) * input.shape[1]);
    }
    for (int64_t first = 0; first < trees.size(); first += kLanes) {
      const auto group = own.subspan(first, std::min(kLanes, trees.size() - first));
      for (const PackedForest::Tree& tree : group) {
        for (int64_t row = 0; row < tiled_rows; row += kLanes) walker.walk_tile(row, tree);
      }
      for (int64_t row = tiled_rows; row < rows.size(); ++row) walker.walk_row(row, group);
    }
  });
}

void Forest::conclude(const double* totals, int64_t tallies, Interval rows,
                      const Array& output) const {
  const PackedForest& forest = *packed_;
  const int64_t size = rows.size() * forest.targets;
  const bool averages = forest.aggregate == Trees::Aggregate::mean && tree_count() > 0;
  visit_real(forest.type, [&]<class T> {
    T* result = output.data<T>() + rows.begin * forest.targets;
    for (int64_t first = 0; first < size; first += forest.targets) {
      for (int64_t target = 0; target < forest.targets; ++target) {
        double total = totals[first + target];
        for (int64_t i = 1; i < tallies; ++i) {
          total = combine(forest.aggregate, total, totals[i * size + first + target]);
        }
        if (averages) total /= static_cast<double>(tree_count());
        if (!forest.adds() && std::isnan(total)) total = 0;
        *result++ = forest.base.empty() ? total : total + forest.base[target];
      }
    }
  });
}

}  // namespace ferrule::ops
