#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>

#include "graph/op.hpp"

// Operators that read strings. None can create one.
namespace ferrule::ops {

/// Two inputs of strings, broadcast together.
struct EqualText {
  static constexpr std::string_view name = "EqualText";

  bool takes_strings() const { return true; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const EqualText&) const = default;
};

/// Runs of tokens, as a tree in which those that start alike share a path.
struct Ngrams {
  using Token = std::variant<int64_t, std::string>;
  static constexpr int64_t kRoot = 0;
  static constexpr int64_t kNone = -1;

  /// From a node and the next token, to a node.
  std::map<std::pair<int64_t, Token>, int64_t> edges;
  /// For each node, where the run that ends there is counted.
  std::vector<int64_t> columns{kNone};

  void add(std::span<const Token> run, int64_t column);
};

/// How often each n-gram is in each row of a vector or matrix of i64 or strings, as f32.
struct CountNgrams {
  static constexpr std::string_view name = "CountNgrams";
  std::shared_ptr<const Ngrams> ngrams;
  /// More than any of their columns.
  int64_t width;
  /// An n-gram's tokens may be this far apart or less, but all equally far.
  int64_t longest_step;

  bool takes_strings() const { return true; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const CountNgrams&) const = default;
};

}  // namespace ferrule::ops
