#include "devices/gpu/projections.hpp"

#include <map>

#include "graph/graph_copier.hpp"
#include "ops/formula.hpp"
#include "ops/matmul.hpp"

namespace ferrule::gpu {
namespace {

// A pair is mostly a gated block, whose weights are large and whose second epilogue gates.
constexpr size_t kLeastProjections = 3;

struct Projection {
  Value product;
  /// Both are empty unless the product's only reader adds a constant to each column.
  Value biased = {};
  Tensor bias = {};

  int64_t columns() const { return product.shape().back().value(); }
};

// By the id of what they read.
std::map<size_t, std::vector<Projection>> find_projections(const Graph& graph) {
  const std::vector<int> uses = graph.count_uses();
  std::map<size_t, std::vector<Projection>> families;
  for (const Node& node : graph.nodes()) {
    if (node.op.is<ops::MatMul>() && node.inputs[1].constant() && node.inputs[1].rank() == 2 &&
        node.output().type() == element::f32) {
      families[node.inputs[0].id()].push_back({node.output()});
    }
    if (node.op != ops::Binary{ops::Binary::Kind::add}) continue;
    for (const size_t side : {0, 1}) {
      const Value product = node.inputs[side], addend = node.inputs[1 - side];
      if (!product.is<ops::MatMul>() || uses[product.id()] != 1 || !addend.constant() ||
          addend.shape() != Dims{product.shape().back()}) {
        continue;
      }
      for (Projection& member : families[product.input(0).id()]) {
        if (member.product == product) member = {product, node.output(), addend.constant()};
      }
    }
  }
  std::erase_if(families,
                [](const auto& entry) { return entry.second.size() < kLeastProjections; });
  return families;
}

Value project_at_once(Value x, const std::vector<Projection>& family) {
  Graph& graph = x.graph();
  Values weights, biases;
  for (const Projection& member : family) {
    weights.push_back(graph.add_constant(member.product.input(1).constant()));
    biases.push_back(graph.add_constant(
        member.bias ? member.bias
                    : make_tensor({member.columns()}, std::vector<float>(member.columns()))));
  }
  return matmul(x, concat(weights, 1)) + concat(biases, 0);
}

}  // namespace

std::unique_ptr<Graph> join_projections(const Graph& graph) {
  const auto families = find_projections(graph);
  GraphCopier copier(graph);
  for (const Node& node : graph.nodes()) {
    const auto family = node.inputs.empty() ? families.end() : families.find(node.inputs[0].id());
    if (family != families.end() && family->second.front().product == node.output()) {
      copier.graph().set_origin(node.origin);
      const Value whole = project_at_once(copier.copy_of(node.inputs[0]), family->second);
      int64_t start = 0;
      for (const Projection& member : family->second) {
        copier.replace(member.biased ? member.biased : member.product,
                       slice(whole, whole.rank() - 1, start, start + member.columns()));
        start += member.columns();
      }
    }
    if (!copier.has_copied(node)) copier.copy(node);
  }
  return std::move(copier).finish();
}

}  // namespace ferrule::gpu
