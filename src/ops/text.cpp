#include "ops/text.hpp"

#include <algorithm>

#include "base/checkpoints.hpp"
#include "base/strided_loop.hpp"
#include "ops/checks.hpp"

namespace ferrule::ops {
namespace {

Ngrams::Token token_at(const Array& tokens, int64_t index) {
  if (tokens.type == element::string) return std::string(tokens.data<Text>()[index].view());
  return tokens.data<int64_t>()[index];
}

}  // namespace

ValueInfo EqualText::infer(Inputs inputs) const {
  require(common_type(inputs) == element::string, "expected strings, found {}", inputs[0].type);
  return {element::boolean, broadcast_shapes(inputs[0].shape, inputs[1].shape)};
}

void EqualText::evaluate(Arrays inputs, Arrays outputs) const {
  const View result = outputs[0].view();
  const StridedLoop loop{result, inputs[0].view().broadcast(result.shape),
                         inputs[1].view().broadcast(result.shape)};
  loop.for_each([&](const StridedLoop::Offsets& at) {
    outputs[0].data<bool>()[at[0]] =
        inputs[0].data<Text>()[at[1]].view() == inputs[1].data<Text>()[at[2]].view();
  });
}

void Ngrams::add(std::span<const Token> run, int64_t column) {
  int64_t node = kRoot;
  for (const Token& token : run) {
    const auto [edge, is_new] = edges.try_emplace({node, token}, std::ssize(columns));
    if (is_new) columns.push_back(kNone);
    node = edge->second;
  }
  require(columns[node] == kNone, "an n-gram is listed twice, for columns {} and {}", columns[node],
          column);
  columns[node] = column;
}

ValueInfo CountNgrams::infer(Inputs inputs) const {
  const ValueInfo& tokens = inputs[0];
  require(tokens.type == element::string || tokens.type == element::i64,
          "expected strings or i64, found {}", tokens.type);
  require(tokens.rank() == 1 || tokens.rank() == 2, "expected a vector or a matrix, found {}",
          tokens.shape);
  Dims shape = tokens.shape;
  shape.back() = width;
  return {element::f32, shape};
}

void CountNgrams::evaluate(Arrays inputs, Arrays outputs) const {
  const Array& tokens = inputs[0];
  const int64_t length = tokens.shape.back();
  std::fill_n(outputs[0].data<float>(), outputs[0].size(), 0.0F);
  Checkpoints checkpoints;
  for (int64_t first = 0; first < tokens.size(); ++first) {
    checkpoints.before(std::min(longest_step, length));
    float* counts = outputs[0].data<float>() + first / length * width;
    const int64_t end = (first / length + 1) * length;
    for (int64_t step = 1; step <= std::min(longest_step, end - first); ++step) {
      int64_t node = Ngrams::kRoot;
      for (int64_t at = first; at < end; at += step) {
        const auto edge = ngrams->edges.find({node, token_at(tokens, at)});
        if (edge == ngrams->edges.end()) break;
        node = edge->second;
        // A lone token is the same at every step, and counts once.
        const int64_t column = ngrams->columns[node];
        if (column != Ngrams::kNone && (at != first || step == 1)) ++counts[column];
      }
    }
  }
}

}  // namespace ferrule::ops
