#include "check/divergence.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "ferrule/error.hpp"

namespace ferrule::cli {
namespace {

// A probe compiles the model twice, so it looks at many values: three probes narrow 4,096 to one.
constexpr size_t kValuesPerProbe = 16;
constexpr int kMostProbes = 60;
// Any change upstream draws rounding errors anew, which moves the largest by less than this factor.
constexpr double kRoundingSwing = 2;

/// A result of a node.
struct NodeResult {
  std::string name;
  Operation node;
  /// The indices of the results that the node reads.
  std::vector<size_t> sources;
  /// If not, it follows from constants and shapes, and is folded before any device sees it.
  bool depends_on_data = false;
};

/// The model's order, except that each node comes after those that it reads.
std::vector<Operation> in_running_order(const std::vector<Operation>& nodes) {
  std::map<std::string, size_t> unplaced_makers;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string& output : nodes[index].outputs) unplaced_makers[output] = index;
  }
  std::vector<Operation> ordered;
  std::vector<bool> is_placed(nodes.size());
  for (size_t first = 0; first < nodes.size(); ++first) {
    for (std::vector path = {first}; !path.empty() && !is_placed[first];) {
      const Operation& node = nodes[path.back()];
      const auto awaited = std::ranges::find_if(
          node.inputs, [&](const std::string& input) { return unplaced_makers.contains(input); });
      if (awaited != node.inputs.end()) {
        path.push_back(unplaced_makers[*awaited]);
        continue;
      }
      for (const std::string& output : node.outputs) unplaced_makers.erase(output);
      is_placed[path.back()] = true;
      ordered.push_back(node);
      path.pop_back();
    }
  }
  return ordered;
}

std::vector<NodeResult> list_results(const Model& model) {
  std::set<std::string> data;
  for (const Port& input : model.inputs()) data.insert(input.get_any_name());
  std::map<std::string, size_t> indices;
  std::vector<NodeResult> results;
  for (const Operation& node : in_running_order(model.get_ops())) {
    NodeResult result{.node = node, .depends_on_data = node.type.starts_with("Random")};
    for (const std::string& input : node.inputs) {
      if (indices.contains(input)) result.sources.push_back(indices[input]);
      result.depends_on_data |= data.contains(input) && node.type != "Shape" && node.type != "Size";
    }
    for (const std::string& output : node.outputs) {
      if (output.empty()) continue;
      result.name = output;
      indices[output] = results.size();
      results.push_back(result);
      if (result.depends_on_data) data.insert(output);
    }
  }
  return results;
}

/// At most `count` of them, evenly spaced.
std::vector<size_t> spread(const std::vector<size_t>& values, size_t count) {
  if (values.size() <= count) return values;
  std::vector<size_t> chosen(count);
  for (size_t i = 0; i < count; ++i) chosen[i] = values[(i + 1) * values.size() / (count + 1)];
  return chosen;
}

/// Moves a culprit, which is a result that diverges, ever earlier.
///
/// A value that becomes an output is no longer fused with what reads it, which can end a divergence
/// or start one. So each probe has the culprit as an output too, and counts only if the culprit's
/// error stays as it was.
class CulpritSearch {
 public:
  CulpritSearch(std::vector<NodeResult> results, double tolerance, const Probe& probe)
      : results_(std::move(results)), tolerance_(tolerance), probe_(probe) {}

  Divergence trace_back(size_t output, const Difference& difference) {
    blame(output, difference);
    size_t width = kValuesPerProbe;
    std::vector<size_t> suspects = list_suspects();
    for (int probes = 0; !suspects.empty() && probes < kMostProbes; ++probes) {
      const std::vector<size_t> chosen = spread(suspects, width);
      if (look_at(chosen)) {
        width = std::min(2 * width, kValuesPerProbe);
      } else if (chosen.size() > 1) {
        width = chosen.size() / 2;
      } else {
        hidden_.insert(chosen.front());
      }
      suspects = list_suspects();
    }
    return describe(suspects.empty());
  }

 private:
  void blame(size_t result, const Difference& difference) {
    // Errors can shrink as well as grow, so what was cleared unseen can turn out to diverge.
    if (cleared_.contains(result)) cleared_.clear();
    culprit_ = result;
    seen_[result] = difference;
  }

  /// What `last` is made from, looking past only those results that `is_passed` accepts.
  std::set<size_t> upstream(size_t last, const auto& is_passed) const {
    std::set<size_t> found;
    for (std::vector pending = {last}; !pending.empty();) {
      const size_t result = pending.back();
      pending.pop_back();
      for (const size_t source : results_[result].sources) {
        if (found.insert(source).second && is_passed(source)) pending.push_back(source);
      }
    }
    return found;
  }

  std::set<size_t> ancestors(size_t last) const {
    return upstream(last, [](size_t /*result*/) { return true; });
  }

  /// What the culprit reads, and what the nodes that are fused with it read.
  std::set<size_t> neighbours() const {
    return upstream(culprit_, [&](size_t result) {
      return hidden_.contains(result) || !results_[result].depends_on_data;
    });
  }

  std::vector<size_t> list_suspects() const {
    const auto is_unknown = [&](size_t result) {
      return results_[result].depends_on_data && !seen_.contains(result) &&
             !hidden_.contains(result);
    };
    std::vector<size_t> suspects;
    std::ranges::copy_if(ancestors(culprit_), std::back_inserter(suspects), [&](size_t result) {
      return is_unknown(result) && !cleared_.contains(result);
    });
    if (suspects.empty()) {
      std::ranges::copy_if(neighbours(), std::back_inserter(suspects), is_unknown);
    }
    return suspects;
  }

  /// Returns false, and learns nothing, if looking changes the culprit.
  bool look_at(const std::vector<size_t>& chosen) {
    std::vector<std::string> names;
    names.reserve(chosen.size() + 1);
    for (const size_t result : chosen) names.push_back(results_[result].name);
    names.push_back(results_[culprit_].name);
    std::vector<Difference> differences;
    try {
      differences = probe_(names);
    } catch (const Error&) {  // A device need not be able to return all that it computes.
      return false;
    }
    const auto [least, most] = std::minmax(differences.back().error, seen_[culprit_].error);
    if (most > kRoundingSwing * least) return false;

    for (size_t i = 0; i < chosen.size(); ++i) {
      if (differences[i].error > tolerance_) {
        blame(chosen[i], differences[i]);
        break;
      }
      seen_[chosen[i]] = differences[i];
      if (differences[i].is_graded) cleared_.merge(ancestors(chosen[i]));
    }
    return true;
  }

  Divergence describe(bool is_first) const {
    const NodeResult& culprit = results_[culprit_];
    Divergence divergence{.node = culprit.node,
                          .value = culprit.name,
                          .difference = seen_.at(culprit_),
                          .is_first = is_first};
    for (const size_t result : neighbours()) {
      if (hidden_.contains(result)) divergence.fused.push_back(results_[result].node);
      if (seen_.contains(result)) {
        divergence.input_error =
            std::max(divergence.input_error.value_or(0), seen_.at(result).error);
      }
    }
    return divergence;
  }

  std::vector<NodeResult> results_;
  double tolerance_;
  const Probe& probe_;
  size_t culprit_ = 0;
  std::map<size_t, Difference> seen_;
  /// Those that lead to a result that agrees.
  std::set<size_t> cleared_;
  /// Those that cannot be looked at.
  std::set<size_t> hidden_;
};

}  // namespace

std::optional<Divergence> find_divergence(const Model& model,
                                          const std::vector<Difference>& of_outputs,
                                          double tolerance, const Probe& probe) {
  const std::vector<NodeResult> results = list_results(model);
  for (size_t result = 0; result < results.size(); ++result) {
    for (size_t output = 0; output < of_outputs.size(); ++output) {
      if (of_outputs[output].error > tolerance &&
          model.output(output).get_any_name() == results[result].name) {
        return CulpritSearch(results, tolerance, probe).trace_back(result, of_outputs[output]);
      }
    }
  }
  return std::nullopt;
}

}  // namespace ferrule::cli
