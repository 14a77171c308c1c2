// Einsum, as transposes, sums and matrix products of two operands at a time.
#include <algorithm>
#include <string>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"

namespace ferrule::onnx {
namespace {

// One character for each axis: its letter, or for the axes of an ellipsis, their distance from
// its end, which is less than any letter.
using Labels = std::string;
constexpr std::string_view kEllipsis = "...";
static_assert(kMaxRank < 'A');

struct Term {
  Value value;
  Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels among(Labels labels, const Labels& others) {
  erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

Labels except(Labels labels, const Labels& others) {
  erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

Axes positions_in(const Labels& labels, const Labels& wanted) {
  Axes axes;
  for (const char label : wanted) axes.push_back(static_cast<int64_t>(labels.find(label)));
  return axes;
}

Labels ellipsis_labels(int64_t rank) {
  Labels labels;
  while (rank > 0) labels.push_back(static_cast<char>(rank--));
  return labels;
}

Labels parse_labels(std::string text, int64_t ellipsis_rank) {
  const size_t dots = text.find(kEllipsis);
  if (dots != Labels::npos) text.erase(dots, kEllipsis.size());
  for (const char c : text) {
    require((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'), "the equation has a stray '{}'", c);
  }
  return dots == Labels::npos ? text : text.insert(dots, ellipsis_labels(ellipsis_rank));
}

std::vector<Term> parse_inputs(const std::string& text, const Values& inputs) {
  const int64_t count = std::ranges::count(text, ',') + 1;
  require(count == std::ssize(inputs), "the equation has {} terms for {} inputs", count,
          inputs.size());
  std::vector<Term> terms;
  size_t start = 0;
  for (const Value input : inputs) {
    const std::string own = text.substr(start, text.find(',', start) - start);
    start += own.size() + 1;
    const Labels labels = parse_labels(own, input.rank() - std::ssize(parse_labels(own, 0)));
    require(std::ssize(labels) == input.rank(), "the term '{}' does not suit the input {}", own,
            input.shape());
    terms.push_back({input, labels});
  }
  return terms;
}

Labels labels_of(const std::vector<Term>& terms) {
  Labels all;
  for (const Term& term : terms) all += term.labels;
  return all;
}

// `inputs` are the labels of all the inputs.
Labels parse_output(const std::optional<std::string>& text, Labels inputs) {
  int64_t ellipsis_rank = 0;
  while (has(inputs, static_cast<char>(ellipsis_rank + 1))) ++ellipsis_rank;
  if (text) {
    const Labels output = parse_labels(*text, ellipsis_rank);
    for (const char label : output) {
      require(has(inputs, label) && std::ranges::count(output, label) == 1,
              "the output's '{}' is repeated, or is in no input", label);
    }
    return output;
  }
  std::ranges::sort(inputs);
  Labels output = ellipsis_labels(ellipsis_rank);
  for (const char label : except(inputs, output)) {
    if (std::ranges::count(inputs, label) == 1) output += label;
  }
  return output;
}

// Leaves each label on one axis.
Term take_diagonals(Term term) {
  for (const char label : Labels(term.labels)) {
    while (term.labels.find(label) != term.labels.rfind(label)) {
      const auto first = static_cast<int64_t>(term.labels.find(label));
      const auto second = static_cast<int64_t>(term.labels.rfind(label));
      const Value x = term.value, length = length_of(x, first);
      require(may_equal(x.shape()[first], x.shape()[second]),
              "the axes '{}' of {} differ in length", label, x.shape());
      const int64_t outer = x.rank() - 2;
      const Value squares =
          transpose(x, ending_with(second, ending_with(first, all_axes(x.rank()))));
      const Value rows =
          reshape(squares, concat({lengths_of(squares, 0, outer), length * length}, 0));
      term.value = take(rows, outer, count_to(length) * (length + 1));
      term.labels.erase(second, 1).erase(first, 1).push_back(label);
    }
  }
  return term;
}

Term sum_all_but(const Term& term, const Labels& kept) {
  const Axes axes = positions_in(term.labels, except(term.labels, kept));
  if (axes.empty()) return term;
  return {squeeze(reduce(ReduceKind::sum, term.value, axes), axes), among(term.labels, kept)};
}

// `labels` are the term's own, and perhaps others, which get a length of 1.
Value arranged(const Term& term, const Labels& labels) {
  const Value x = transpose(term.value, positions_in(term.labels, among(labels, term.labels)));
  const Axes added = positions_in(labels, except(labels, term.labels));
  return added.empty() ? x : unsqueeze(x, added);
}

// Broadcasts the last `count` axes of `x` with those of `other`. Weights stay constant if they can.
Value broadcast_last(Value x, Value other, int64_t count) {
  const auto stays = [](const Dim& own, const Dim& theirs) {
    return own == theirs || (own.is_constant() && own != 1);
  };
  if (std::equal(x.shape().end() - count, x.shape().end(), other.shape().end() - count, stays)) {
    return x;
  }
  return expand(x, lengths_of(other, other.rank() - count, other.rank()));
}

// The product of two terms, summed over the labels that they share and that are not `kept`.
Term contract(const Term& left, const Term& right, const Labels& kept) {
  const Labels shared = among(left.labels, right.labels);
  const Labels batch = among(shared, kept), summed = except(shared, kept);
  const Labels rows = except(left.labels, shared), columns = except(right.labels, shared);
  if (summed.empty()) {
    const Labels labels = among(kept, left.labels + right.labels);
    return {arranged(left, labels) * arranged(right, labels), labels};
  }

  const Value a = arranged(left, batch + rows + summed),
              b = arranged(right, batch + columns + summed);
  const int64_t batch_rank = std::ssize(batch), depth_rank = std::ssize(summed);
  for (int64_t i = 1; i <= depth_rank; ++i) {
    const Dim &own = a.shape()[a.rank() - i], &theirs = b.shape()[b.rank() - i];
    require(broadcast(own, theirs).has_value(), "an axis to sum over has the lengths {} and {}",
            own, theirs);
  }
  const auto as_matrices = [&](Value x, Value other) {
    const int64_t first_summed = x.rank() - depth_rank;
    x = merge_axes(broadcast_last(x, other, depth_rank), first_summed, x.rank());
    return merge_axes(x, batch_rank, first_summed);
  };
  const Value product = matmul(as_matrices(a, b), transpose_matrices(as_matrices(b, a)));
  const Values lengths{lengths_of(product, 0, batch_rank),
                       lengths_of(a, batch_rank, a.rank() - depth_rank),
                       lengths_of(b, batch_rank, b.rank() - depth_rank)};
  return {reshape(product, concat(lengths, 0)), batch + rows + columns};
}

// Of the terms, the one that shares the most labels, so that outer products come last.
Term take_partner(std::vector<Term>& terms, const Labels& labels) {
  const auto best = std::ranges::max_element(
      terms, {}, [&](const Term& term) { return among(term.labels, labels).size(); });
  Term partner = *best;
  terms.erase(best);
  return partner;
}

Values lower_einsum(NodeContext& node) {
  auto equation = node.get<std::string>("equation");
  erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<Term> terms = parse_inputs(equation.substr(0, arrow), node.inputs());
  const Labels output = parse_output(
      arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)),
      labels_of(terms));
  for (Term& term : terms) term = take_diagonals(term);

  Term result = take_partner(terms, {});
  while (!terms.empty()) {
    Term next = take_partner(terms, result.labels);
    Labels kept = output;
    for (const Term& term : terms) kept += except(term.labels, kept);
    // Weights go on the right, where they are packed once.
    if (result.value.constant() && !next.value.constant()) std::swap(result, next);
    result = contract(sum_all_but(result, kept + next.labels),
                      sum_all_but(next, kept + result.labels), kept);
  }
  return {arranged(sum_all_but(result, output), output)};
}

constexpr Lowering kEinsumTable[] = {
    {"Einsum", lower_einsum},
};

}  // namespace

extern constexpr Family kEinsumOperators = kEinsumTable;

}  // namespace ferrule::onnx
