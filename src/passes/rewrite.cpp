#include "passes/rewrite.hpp"

#include <algorithm>
#include <unordered_map>

#include "graph/deduce.hpp"

namespace ferrule {
namespace {

// Enough to tell most nodes apart; `Op::operator==` does the rest.
size_t fingerprint(const Op& op, const Values& inputs) {
  size_t hash = std::hash<std::string_view>()(op.name());
  for (const Value input : inputs) hash = hash * 1000003 + input.id();
  if (const auto* constant = op.as<Constant>()) {
    const Tensor& tensor = constant->tensor;
    if (tensor.get_size() > kMaxContents) return std::hash<void*>()(tensor.data());
    const Tensor dense = continuous(tensor);
    return std::hash<std::string_view>()({static_cast<char*>(dense.data()), dense.get_byte_size()});
  }
  return hash;
}

/// One pass over a graph, which copies its live nodes and lets the rules replace each copy.
class Sweep {
 public:
  Sweep(const Graph& source, std::span<const Rule> rules)
      : rules_(rules), source_uses_(source.count_uses()), copies_(source.value_count()) {
    for (size_t i = 0; i < source.inputs().size(); ++i) {
      record(source.inputs()[i], graph_->add_input(source.input_ports()[i]));
    }
    for (const Node& node : source.nodes()) {
      if (node.op.as<Input>() == nullptr && node.is_used(source_uses_)) visit(node);
    }
    for (size_t i = 0; i < source.outputs().size(); ++i) {
      graph_->add_output(source.output_names()[i], copies_[source.outputs()[i].id()]);
    }
  }

  bool changed() const { return changed_; }
  std::unique_ptr<Graph> take_graph() { return std::move(graph_); }

 private:
  void visit(const Node& node) {
    Values inputs;
    for (const Value input : node.inputs) inputs.push_back(copies_[input.id()]);
    graph_->set_origin(node.origin);
    try {
      const Values results = copy_once(node.op, inputs);
      for (size_t i = 0; i < results.size(); ++i) record(node.output(i), improve(results[i]));
    } catch (const Error& error) {
      fail("{}: {}", node.origin->describe(), error.what());
    }
  }

  Values copy_once(const Op& op, const Values& inputs) {
    std::vector<Values>& alike = seen_[fingerprint(op, inputs)];
    for (const Values& results : alike) {
      const Node& node = results.front().node();
      if (node.op == op && node.inputs == inputs) {
        changed_ = true;
        return results;
      }
    }
    return alike.emplace_back(graph_->add_node(op, inputs));
  }

  Value improve(Value value) {
    if (value.constant()) return value;
    for (const Rule rule : rules_) {
      const Value better = rule(value, uses_);
      // A constant of one element can still add axes, which rules need not check for.
      if (better && better.rank() == value.rank() && better.type() == value.type()) {
        changed_ = true;
        return better;
      }
    }
    return value;
  }

  void record(Value original, Value copy) {
    copies_[original.id()] = copy;
    uses_.add(copy, source_uses_[original.id()]);
  }

  std::span<const Rule> rules_;
  std::vector<int> source_uses_;
  Values copies_;  // by the source's value ids
  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  std::unordered_map<size_t, std::vector<Values>> seen_;
  Uses uses_;
  bool changed_ = false;
};

}  // namespace

void Uses::add(Value value, int count) {
  counts_.resize(std::max(counts_.size(), value.id() + 1));
  counts_[value.id()] += count;
}

bool may_fill(Value part, Value whole) {
  const auto fills = [](const Dim& a, const Dim& b) { return a != 1 || b == 1; };
  return std::ranges::equal(part.shape(), whole.shape(), fills);
}

std::unique_ptr<Graph> rewrite(const Graph& graph, std::span<const Rule> rules) {
  std::unique_ptr<Graph> result;
  for (bool changed = true; changed;) {
    Sweep sweep(result ? *result : graph, rules);
    changed = sweep.changed();
    result = sweep.take_graph();
  }
  // A rule that declines in the end may have added nodes on the way.
  const std::vector<int> uses = result->count_uses();
  const auto is_dead = [&](const Node& node) {
    return !node.is_used(uses) && node.op.as<Input>() == nullptr;
  };
  return std::ranges::any_of(result->nodes(), is_dead) ? Sweep(*result, {}).take_graph()
                                                       : std::move(result);
}

}  // namespace ferrule
