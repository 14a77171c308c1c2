#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "ferrule/model.hpp"
#include "graph/tracer.hpp"

namespace ferrule {

struct ModelBuilder;

/// A model's script, and as much of it as can be lowered for these inputs.
struct TracedScript {
  std::vector<Port> inputs;
  Script script;
  Opening opening;
};

/// A model in the terms of its own format. Lowering it again is all that reshaping it or choosing
/// other outputs takes.
class ModelSource {
 public:
  virtual ~ModelSource() = default;

  /// All that it was made from.
  virtual const ModelBuilder& definition() const = 0;
  virtual const Metadata& metadata() const = 0;
  /// As the model declares them.
  virtual const std::vector<Port>& inputs() const = 0;
  virtual const std::vector<Port>& outputs() const = 0;
  virtual std::vector<Operation> operations() const = 0;
  virtual size_t weight_bytes() const = 0;
  /// An empty handle if there is no such weight.
  virtual Tensor weight(const std::string& name) const = 0;
  /// True if an input, a weight or a node's output has this name.
  virtual bool has_value(const std::string& name) const = 0;
  /// The types, each once, of the operators that these values need and that have no lowering.
  virtual std::vector<std::string> missing_operators(
      const std::vector<std::string>& outputs) const = 0;

  /// From these inputs, which may also name weights, to these values. It refers to the source. A
  /// missing operator becomes an instruction that can be neither lowered nor executed.
  virtual Script script(const std::vector<std::string>& inputs,
                        const std::vector<std::string>& outputs) const = 0;

  /// As `Opening::outputs`. That takes a trace, which is kept until `trace` is asked for it, so
  /// reading a model and compiling it trace it once between them.
  std::vector<Port> infer_outputs(const std::vector<Port>& inputs,
                                  const std::vector<Port>& declared) const;
  std::unique_ptr<TracedScript> trace(const std::vector<Port>& inputs,
                                      const std::vector<Port>& outputs) const;

 private:
  mutable std::mutex mutex_;
  mutable std::unique_ptr<TracedScript> kept_;
};

}  // namespace ferrule
