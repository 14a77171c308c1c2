#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ferrule/export.hpp"
#include "ferrule/model.hpp"
#include "ferrule/port.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule {

struct ModelBuilder;

/// An ONNX attribute. A builder stands for a subgraph, such as a branch of If.
using Attribute =
    std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>, std::vector<float>,
                 std::vector<std::string>, std::shared_ptr<const ModelBuilder>>;

/// An ONNX node. An empty input or output name is an optional one left out.
struct OnnxNode {
  std::string op_type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes = {};
  /// A node with no name, or another's name, is given a stable, unique one.
  std::string name = {};
  /// Empty for the standard domain.
  std::string domain = {};
};

/// A model at the level of ONNX, to fill in and build. The file reader fills one in too.
struct FERRULE_API ModelBuilder {
  Metadata metadata = {.opsets = {{"ai.onnx", 18}}};
  std::vector<Port> inputs;
  /// Only the names bind: types and shapes are inferred.
  std::vector<Port> outputs;
  /// Shared, not copied. Borrowed memory must outlive the model and all compiled from it.
  std::map<std::string, Tensor, std::less<>> weights;
  /// In any order.
  std::vector<OnnxNode> nodes;

  /// Throws if the graph is malformed: a cycle, or a name that is undefined or defined twice.
  std::shared_ptr<Model> build() const&;
  /// The weights that nobody else holds become the model's own, and are freed once packed.
  std::shared_ptr<Model> build() &&;
};

}  // namespace ferrule
