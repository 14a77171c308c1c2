#pragma once

#include <string>
#include <vector>

#include "import.hpp"
#include "target.hpp"

namespace ferrule::ort {

struct Refusal {
  Ort::ConstNode node;
  std::string reason;
};

/// Tells which nodes of a graph the target cannot run. That depends on the nodes around them, so
/// the question is about a group.
class Support {
 public:
  Support(Ort::ConstGraph graph, const Target& target);

  /// None if the group can be one partition. Otherwise at least one, and perhaps not all.
  std::vector<Refusal> refusals(const Nodes& group) const;
  /// Whether the graph is a branch or a body of a node that the target can run with all in it.
  bool runs_parent() const;

 private:
  Piece cut(const Nodes& group) const;
  std::vector<Refusal> ask_target(const Piece& piece) const;
  Refusal find_faulty_node(const Nodes& group, std::string reason) const;

  Ort::ConstGraph graph_;
  const Target& target_;
  /// By name, how often each value is read. A graph's output is read once more.
  std::map<std::string, int> reads_;
};

}  // namespace ferrule::ort
