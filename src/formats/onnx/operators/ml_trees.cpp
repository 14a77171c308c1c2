#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/ml_idioms.hpp"
#include "ops/forest.hpp"

namespace ferrule::onnx {
namespace {

using ops::Trees;
using Aggregate = Trees::Aggregate;
using Test = Trees::Test;

// In the order of `Test`, which is also how TreeEnsemble numbers them.
constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                       "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};

template <class Enum>
Enum numbered(std::string_view what, int64_t number, Enum last) {
  require(number >= 0 && number <= static_cast<int64_t>(last), "{} {} is not supported", what,
          number);
  return static_cast<Enum>(number);
}

// Reads lists that have an entry for each of some things.
struct Columns {
  NodeContext& node;
  size_t size;

  template <class List>
  List checked(std::string_view name, List list) const {
    require(list.size() == size, "expected {} {}, found {}", size, name, list.size());
    return list;
  }
  Integers integers(std::string_view name) const {
    return checked(name, node.list<Integers>(name));
  }
  std::vector<double> reals(std::string_view name, const Tensor& numbers) const {
    return checked(name, numbers ? to_vector<double>(numbers) : std::vector<double>());
  }
};

// What both generations of the operator say of a node in the same way.
std::vector<Trees::Node> read_branches(const Columns& columns, const std::vector<double>& splits) {
  constexpr std::string_view missing_name = "nodes_missing_value_tracks_true";
  const Integers features = columns.integers("nodes_featureids");
  const Integers missing = columns.node.list<Integers>(missing_name).empty()
                               ? Integers(columns.size)
                               : columns.integers(missing_name);
  columns.node.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  std::vector<Trees::Node> nodes(columns.size);
  for (size_t i = 0; i < nodes.size(); ++i) {
    nodes[i] = {.missing_passes = missing[i] != 0, .feature = features[i], .threshold = splits[i]};
  }
  return nodes;
}

// Compares in f64 if either side has it, since rounding could change the path.
Value run_forest(NodeContext& node, const Trees& trees, const Tensor& splits) {
  const Value x = as_rows(node.input(0));
  const bool is_wide =
      x.type() == element::f64 || (splits && splits.get_element_type() == element::f64);
  const element::Type type = is_wide ? element::f64 : element::f32;
  return node.graph().add(ops::Forest(trees, type), {cast(x, type)});
}

// The sets of the membership tests, in their order, each ended by NaN.
void read_members(NodeContext& node, std::vector<Trees::Node>& nodes) {
  const Tensor given = node.find<Tensor>("membership_values").value_or(Tensor());
  const std::vector<double> values = given ? to_vector<double>(given) : std::vector<double>();
  auto next = values.begin();
  for (Trees::Node& branch : nodes) {
    if (branch.test != Test::member) continue;
    require(next != values.end(), "membership_values has fewer sets than there are tests");
    const auto end = std::find_if(next, values.end(), [](double x) { return std::isnan(x); });
    branch.members.assign(next, end);
    next = end == values.end() ? end : end + 1;
  }
  require(next == values.end(), "membership_values has more sets than there are tests");
}

Values lower_tree_ensemble(NodeContext& node) {
  const auto modes = to_vector<int64_t>(node.get<Tensor>("nodes_modes"));
  const auto splits = node.get<Tensor>("nodes_splits");
  const auto targets = node.get<Integers>("leaf_targetids");
  const Columns branches{node, modes.size()}, leaves{node, targets.size()};
  Trees trees{read_branches(branches, branches.reals("nodes_splits", splits))};

  // The leaves follow the branches.
  const auto position = [&](int64_t id, bool is_leaf) -> size_t {
    const size_t count = is_leaf ? leaves.size : branches.size;
    require(id >= 0 && id < count, "there is no {} {}, only {}", is_leaf ? "leaf" : "node", id,
            count);
    return is_leaf ? branches.size + id : id;
  };
  const Integers true_ids = branches.integers("nodes_truenodeids"),
                 false_ids = branches.integers("nodes_falsenodeids"),
                 true_leaves = branches.integers("nodes_trueleafs"),
                 false_leaves = branches.integers("nodes_falseleafs");
  for (size_t i = 0; i < branches.size; ++i) {
    trees.nodes[i].test = numbered("the mode", modes[i], Test::member);
    trees.nodes[i].if_passed = position(true_ids[i], true_leaves[i] != 0);
    trees.nodes[i].if_failed = position(false_ids[i], false_leaves[i] != 0);
  }
  read_members(node, trees.nodes);
  const auto weights = leaves.reals("leaf_weights", node.get<Tensor>("leaf_weights"));
  for (size_t i = 0; i < leaves.size; ++i) {
    trees.nodes.push_back({.votes = {{targets[i], weights[i]}}});
  }
  for (const int64_t id : node.get<Integers>("tree_roots")) {
    trees.roots.push_back(position(id, false));
  }
  trees.targets = node.get<int64_t>("n_targets");
  trees.aggregate =
      numbered("aggregate_function", node.integer("aggregate_function", 1), Aggregate::max);
  const Transform transform =
      numbered("post_transform", node.integer("post_transform", 0), Transform::probit);
  return {cast(transformed(run_forest(node, trees, splits), transform), node.input(0).type())};
}

// A list of the older operators, which since opset 3 may be a tensor, to hold f64.
Tensor find_numbers(NodeContext& node, const std::string& name) {
  const Tensor list = find_vector<Reals>(node, name);
  const Tensor tensor = node.find<Tensor>(name + "_as_tensor").value_or(Tensor());
  return list || tensor ? one_of(name, {list, tensor}) : Tensor();
}

// The older operators know a node by the number of its tree and its own number in that.
class NodeIds {
 public:
  NodeIds(const Integers& trees, const Integers& nodes) {
    for (size_t i = 0; i < trees.size(); ++i) {
      auto& positions = trees_[trees[i]];
      if (positions.empty()) roots_.push_back(i);
      require(positions.emplace(nodes[i], i).second, "tree {} has two nodes {}", trees[i],
              nodes[i]);
    }
  }

  /// The first node of each tree.
  const std::vector<size_t>& roots() const { return roots_; }

  size_t position(int64_t tree, int64_t node) const {
    const auto positions = trees_.find(tree);
    require(positions != trees_.end(), "there is no tree {}", tree);
    const auto found = positions->second.find(node);
    require(found != positions->second.end(), "tree {} has no node {}", tree, node);
    return found->second;
  }

 private:
  std::map<int64_t, std::unordered_map<int64_t, size_t>> trees_;
  std::vector<size_t> roots_;
};

// `votes` is what the names of the leaves' attributes start with.
Trees read_listed_trees(NodeContext& node, const Tensor& splits, const std::string& votes) {
  const auto modes = node.list<Strings>("nodes_modes");
  const Columns nodes{node, modes.size()};
  const Integers tree_ids = nodes.integers("nodes_treeids"),
                 true_ids = nodes.integers("nodes_truenodeids"),
                 false_ids = nodes.integers("nodes_falsenodeids");
  const NodeIds ids(tree_ids, nodes.integers("nodes_nodeids"));
  Trees trees{read_branches(nodes, nodes.reals("nodes_values", splits)), ids.roots()};
  for (size_t i = 0; i < nodes.size; ++i) {
    const auto* mode = std::ranges::find(kModes, modes[i]);
    Trees::Node& branch = trees.nodes[i];
    branch.test = static_cast<Test>(mode - kModes);
    require(mode != std::end(kModes) && branch.test != Test::member,
            "the mode '{}' is not supported", modes[i]);
    if (branch.test == Test::none) continue;
    branch.if_passed = ids.position(tree_ids[i], true_ids[i]);
    branch.if_failed = ids.position(tree_ids[i], false_ids[i]);
  }

  const auto targets = node.list<Integers>(votes + "_ids");
  const Columns entries{node, targets.size()};
  const Integers voting_trees = entries.integers(votes + "_treeids"),
                 voting_nodes = entries.integers(votes + "_nodeids");
  const auto weights = entries.reals(votes + "_weights", find_numbers(node, votes + "_weights"));
  for (size_t i = 0; i < entries.size; ++i) {
    trees.nodes[ids.position(voting_trees[i], voting_nodes[i])].votes.push_back(
        {targets[i], weights[i]});
  }
  if (const Tensor base = find_numbers(node, "base_values")) trees.base = to_vector<double>(base);
  return trees;
}

Values lower_tree_regressor(NodeContext& node) {
  const Tensor splits = find_numbers(node, "nodes_values");
  Trees trees = read_listed_trees(node, splits, "target");
  trees.targets = node.get<int64_t>("n_targets");
  trees.aggregate = node.choice<Aggregate>("aggregate_function", {{"SUM", Aggregate::sum},
                                                                  {"AVERAGE", Aggregate::mean},
                                                                  {"MIN", Aggregate::min},
                                                                  {"MAX", Aggregate::max}});
  return {transformed(cast(run_forest(node, trees, splits), element::f32), transform_of(node))};
}

// With two classes, exporters give only the second one's score, usually under the first one's id.
// If these trees are such, this leaves them with that one target.
bool reduce_to_one_score(Trees& trees, const Integers& class_ids) {
  if (trees.targets != 2 || class_ids.empty()) return false;
  const int64_t id = class_ids.front();
  if (id < 0 || id > 1 || std::ranges::count(class_ids, id) < std::ssize(class_ids)) return false;
  for (Trees::Node& leaf : trees.nodes) {
    for (Trees::Vote& vote : leaf.votes) vote.target = 0;
  }
  if (trees.base.size() == 2) trees.base = {trees.base[id]};
  trees.targets = 1;
  return true;
}

bool has_negative_weights(const Trees& trees) {
  return std::ranges::any_of(trees.nodes, [](const Trees::Node& leaf) {
    return std::ranges::any_of(leaf.votes, [](const Trees::Vote& vote) { return vote.weight < 0; });
  });
}

Values lower_tree_classifier(NodeContext& node) {
  const Value labels = class_labels(node, "classlabels_int64s");
  const Transform transform = transform_of(node);
  const Tensor splits = find_numbers(node, "nodes_values");
  Trees trees = read_listed_trees(node, splits, "class");
  trees.targets = labels.shape()[0].value();
  const bool has_one_score = reduce_to_one_score(trees, node.list<Integers>("class_ids"));
  // ONNX lets the base values of the last classes be left out.
  if (std::ssize(trees.base) < trees.targets) trees.base.resize(trees.targets);

  Value scores = cast(run_forest(node, trees, splits), element::f32);
  if (has_one_score) {
    // A forest's score is a probability, and that of boosted trees a margin.
    const bool is_probability = (transform == Transform::none || transform == Transform::probit) &&
                                !has_negative_weights(trees);
    scores =
        is_probability ? concat({scalar_like(scores, 1) - scores, scores}, 1) : mirrored(scores);
  }
  return {best_label(labels, scores), transformed(scores, transform)};
}

constexpr Lowering kTreeModelTable[] = {
    {"ai.onnx.ml.TreeEnsemble", lower_tree_ensemble},
    {"ai.onnx.ml.TreeEnsembleClassifier", lower_tree_classifier, Halves::widened_throughout},
    {"ai.onnx.ml.TreeEnsembleRegressor", lower_tree_regressor},
};

}  // namespace

extern constexpr Family kTreeModelOperators = kTreeModelTable;

}  // namespace ferrule::onnx
