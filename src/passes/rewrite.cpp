#include "passes/rewrite.hpp"

#include <algorithm>
#include <bit>

#include "graph/deduce.hpp"
#include "graph/graph_copier.hpp"
#include "ops/shapes.hpp"

namespace ferrule {
namespace {

// Models settle in a handful. A rule that moves a node a step further in each would otherwise take
// a time that grows with the square of the depth.
constexpr int kMostSweeps = 32;

// With its inputs, enough to tell most nodes apart; `Op::operator==` does the rest.
size_t fingerprint(const Op& op) {
  size_t hash = op.name().size();
  if (const auto* lengths = op.as<ops::DimValues>()) {
    for (const Dim& length : lengths->values) hash = hash * 1000003 + length.hash();
  }
  if (!op.is<Constant>()) return hash;
  const Tensor& tensor = op.as<Constant>()->tensor;
  if (tensor.get_size() > kMaxContents) return std::hash<const void*>()(address_of(tensor));
  const Tensor dense = continuous(tensor);
  return std::hash<std::string_view>()({static_cast<char*>(dense.data()), dense.get_byte_size()});
}

/// One pass over a graph, which copies its live nodes and lets the rules replace each copy.
class Sweep {
 public:
  Sweep(GraphCopier copier, std::span<const Rule> rules)
      : rules_(rules),
        copier_(std::move(copier)),
        source_uses_(copier_.source().count_uses()),
        seen_(std::bit_ceil(2 * copier_.source().nodes().size())) {
    for (const Value input : copier_.source().inputs()) count_uses_of(input);
    for (const Node& node : copier_.source().nodes()) {
      if (!copier_.has_copied(node) && node.is_used(source_uses_)) visit(node);
    }
  }

  bool changed() const { return changed_; }
  std::unique_ptr<Graph> finish() && { return std::move(copier_).finish(); }

 private:
  void visit(const Node& node) {
    const size_t output_count = node.outputs.size();
    concerning(*node.origin, [&] {
      copy_once(node);
      for (size_t i = 0; i < output_count; ++i) {
        improve(node.output(i));
        count_uses_of(node.output(i));
      }
    });
  }

  void copy_once(const Node& node) {
    const Node*& twin = place_of(node);
    if (twin == nullptr) {
      copier_.copy(node);
      twin = &copier_.copy_of(node.output()).node();
      return;
    }
    changed_ = true;
    copier_.graph().set_origin(node.origin);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      copier_.replace(node.output(i), twin->output(i));
    }
  }

  /// The entry of `seen_` that has a node like the copy of this one, or else the free one for it.
  const Node*& place_of(const Node& node) {
    const auto copy_of = [&](Value input) { return copier_.copy_of(input); };
    size_t hash = fingerprint(node.op);
    for (const Value input : node.inputs) hash = hash * 1000003 + copy_of(input).id();
    // The golden ratio mixes every bit into the upper half.
    for (size_t index = hash * 0x9E3779B97F4A7C15 >> 32;; ++index) {
      Seen& entry = seen_[index & (seen_.size() - 1)];
      if (entry.node == nullptr) entry.hash = hash;
      if (entry.node == nullptr ||
          (entry.hash == hash && entry.node->op == node.op &&
           std::ranges::equal(entry.node->inputs, node.inputs, {}, {}, copy_of))) {
        return entry.node;
      }
    }
  }

  void improve(Value original) {
    const Value value = copier_.copy_of(original);
    if (value.constant()) return;
    for (const Rule rule : rules_) {
      const Value better = rule(value, uses_);
      // A constant of one element can still add axes, which rules need not check for.
      if (better && better.rank() == value.rank() && better.type() == value.type()) {
        changed_ = true;
        return copier_.replace(original, better);
      }
    }
  }

  void count_uses_of(Value original) {
    uses_.add(copier_.copy_of(original), source_uses_[original.id()]);
  }

  struct Seen {
    size_t hash;
    const Node* node;
  };

  std::span<const Rule> rules_;
  GraphCopier copier_;
  std::vector<int> source_uses_;
  std::vector<Seen> seen_;  // a hash table that is at most half full
  Uses uses_;
  bool changed_ = false;
};

bool has_dead_nodes(const Graph& graph) {
  const std::vector<int> uses = graph.count_uses();
  return std::ranges::any_of(
      graph.nodes(), [&](const Node& node) { return !node.is_used(uses) && !node.op.is<Input>(); });
}

std::unique_ptr<Graph> sweep_until_settled(GraphCopier copier, std::span<const Rule> rules) {
  for (int sweeps = 1;; ++sweeps) {
    Sweep sweep(std::move(copier), rules);
    const bool changed = sweep.changed();
    std::unique_ptr<Graph> result = std::move(sweep).finish();
    // A rule that declines in the end may have added nodes on the way.
    if (!changed || sweeps == kMostSweeps) {
      return has_dead_nodes(*result) ? Sweep(GraphCopier(std::move(result)), {}).finish()
                                     : std::move(result);
    }
    copier = GraphCopier(std::move(result));
  }
}

}  // namespace

void Uses::add(Value value, int count) {
  if (value.id() >= counts_.size()) counts_.resize(2 * value.id() + 1);
  counts_[value.id()] += count;
}

bool varies_only_along(int64_t axis, Value part, Value whole) {
  if (!part.constant() || part.rank() > whole.rank()) return false;
  for (int64_t own = 0; own < part.rank(); ++own) {
    const Dim& length = part.shape()[own];
    const bool is_that_axis = own + whole.rank() - part.rank() == axis;
    if (length != 1 && !(is_that_axis && length == whole.shape()[axis])) return false;
  }
  return true;
}

bool may_fill(Value part, Value whole) {
  const auto fills = [](const Dim& a, const Dim& b) { return a != 1 || b == 1; };
  return std::ranges::equal(part.shape(), whole.shape(), fills);
}

std::unique_ptr<Graph> rewrite(const Graph& graph, std::span<const Rule> rules) {
  return sweep_until_settled(GraphCopier(graph), rules);
}

std::unique_ptr<Graph> rewrite(std::unique_ptr<Graph> graph, std::span<const Rule> rules) {
  return sweep_until_settled(GraphCopier(std::move(graph)), rules);
}

}  // namespace ferrule
