#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ferrule/model.hpp"
#include "graph/graph.hpp"

namespace ferrule {

/// A model in the terms of its own format. Lowering it again is all that reshaping it or choosing
/// other outputs takes.
class ModelSource {
 public:
  virtual ~ModelSource() = default;

  virtual const Metadata& metadata() const = 0;
  /// As the model declares them.
  virtual const std::vector<Port>& inputs() const = 0;
  virtual const std::vector<Port>& outputs() const = 0;
  virtual std::vector<Operation> operations() const = 0;
  virtual size_t weight_bytes() const = 0;
  /// True if an input, a weight or a node's output has this name.
  virtual bool has_value(const std::string& name) const = 0;
  /// The types, each once, of the operators that these values need and that have no lowering.
  virtual std::vector<std::string> missing_operators(
      const std::vector<std::string>& outputs) const = 0;

  /// The core graph from `inputs`, which differ from the declared ones at most in shape, to these
  /// values. An error names the node at fault, or all the missing operators at once.
  virtual std::unique_ptr<Graph> lower(const std::vector<Port>& inputs,
                                       const std::vector<std::string>& outputs) const = 0;
};

}  // namespace ferrule
