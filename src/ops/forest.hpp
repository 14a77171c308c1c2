#pragma once

#include <memory>

#include "base/arithmetic.hpp"
#include "graph/op.hpp"

namespace ferrule::ops {

/// Decision trees as a model describes them. Nodes may share children.
struct Trees {
  enum class Test : uint8_t {
    less_equal,
    less,
    greater_equal,
    greater,
    equal,
    not_equal,
    member,
    none,  // a leaf
  };
  enum class Aggregate : uint8_t { mean, sum, min, max };

  struct Vote {
    int64_t target;
    double weight;
  };
  struct Node {
    Test test = Test::none;
    /// The outcome for NaN, whatever the test.
    bool missing_passes = false;
    int64_t feature = 0;
    double threshold = 0;
    size_t if_passed = 0;
    size_t if_failed = 0;
    std::vector<double> members;
    std::vector<Vote> votes;
  };

  std::vector<Node> nodes;
  std::vector<size_t> roots;
  int64_t targets = 0;
  /// Of the votes for each target. With none, it is 0.
  Aggregate aggregate = Aggregate::sum;
  /// Added to the aggregates: one for each target, or none.
  std::vector<double> base;
};

struct PackedForest;

/// From [rows, features] to [rows, targets]: what the leaves that each row reaches vote for.
class Forest {
 public:
  static constexpr std::string_view name = "Forest";
  /// How many rows, or trees, are walked side by side. A step takes some 13 cycles and five loads,
  /// so eight fill the load ports, and they still fit the registers of x86-64.
  static constexpr int64_t kLanes = 8;

  /// Throws if the trees are malformed. `type` is that of the input and the result, f32 or f64,
  /// and holds every threshold exactly.
  Forest(const Trees& trees, element::Type type);

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Forest&) const = default;

  // The parts of `evaluate`, for a device to share among threads.

  int64_t tree_count() const;
  int64_t cycles_per_row() const;
  /// How many rows to take through one tree before the next.
  int64_t block_rows() const;
  /// What `predict` and `tally` need, for an input of this many rows.
  int64_t scratch_bytes(int64_t rows) const;
  void predict(const Array& input, Interval rows, const Array& output, void* scratch) const;
  /// Sets `totals`, which is [rows, targets], from some of the trees. The rows are at most a block.
  void tally(const Array& input, Interval rows, Interval trees, double* totals,
             void* scratch) const;
  /// Makes the results from consecutive tallies, which together cover the trees.
  void conclude(const double* totals, int64_t tallies, Interval rows, const Array& output) const;

 private:
  std::shared_ptr<const PackedForest> packed_;
};

}  // namespace ferrule::ops
