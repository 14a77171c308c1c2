#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "check/difference.hpp"
#include "ferrule/model.hpp"

namespace ferrule::cli {

/// Runs both sides with these values as the model's outputs. It throws if a side cannot.
using Probe = std::function<std::vector<Difference>(const std::vector<std::string>& values)>;

/// A node whose result is beyond the tolerance, though what it reads is not.
struct Divergence {
  Operation node;
  std::string value;
  Difference difference;
  /// The largest error in what it reads, or none if that is only inputs and constants.
  std::optional<double> input_error;
  /// The nodes just before it whose results cannot be looked at without changing its own.
  std::vector<Operation> fused;
  /// If not, the search was given up, and an earlier node may diverge too.
  bool is_first = true;
};

/// Traces the earliest of the outputs that are beyond the tolerance back to its cause. It finds
/// none if the sides agree on all that a node makes.
std::optional<Divergence> find_divergence(const Model& model,
                                          const std::vector<Difference>& of_outputs,
                                          double tolerance, const Probe& probe);

}  // namespace ferrule::cli
