#pragma once

#include "graph/graph.hpp"
#include "ops/elementwise.hpp"
#include "ops/reduction.hpp"

// Graphs written as arithmetic: each function adds nodes to the graph of its arguments.
namespace ferrule {

/// A constant of rank 0 with the type of `like`.
Value scalar_like(Value like, double number);
/// A constant vector of i64.
Value integers(Graph& graph, const std::vector<int64_t>& numbers);
/// The number in a constant of one element.
std::optional<double> scalar_of(Value value);

Value apply(ops::Unary op, Value x);
Value apply(ops::Unary::Kind kind, Value x);
Value apply(ops::Binary::Kind kind, Value a, Value b);
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
inline Value operator+(Value a, double b) { return a + scalar_like(a, b); }
inline Value operator-(Value a, double b) { return a - scalar_like(a, b); }
inline Value operator*(Value a, double b) { return a * scalar_like(a, b); }
inline Value operator/(double a, Value b) { return scalar_like(b, a) / b; }
Value select(Value condition, Value if_true, Value if_false);
Value cast(Value x, element::Type type);
Value matmul(Value a, Value b);
Value reduce(ops::Reduce::Kind kind, Value x, Axes axes);

Value shape_of(Value x);
/// The lengths of the axes from `first` up to `last`, as a vector.
Value lengths_of(Value x, int64_t first, int64_t last);
Value reshape(Value x, Value shape);
Value reshape(Value x, const Shape& shape);
Value transpose(Value x, Axes permutation);
Value expand(Value x, Value shape);
/// `start` and `end` are vectors of one element.
Value slice(Value x, int64_t axis, Value start, Value end);
Value slice(Value x, int64_t axis, int64_t start, int64_t end);
Value concat(const Values& parts, int64_t axis);
/// Removes these axes, which must have length 1.
Value squeeze(Value x, const Axes& axes);
/// Adds axes of length 1, which have these indices in the result.
Value unsqueeze(Value x, const Axes& axes);

}  // namespace ferrule
