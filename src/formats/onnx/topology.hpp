#pragma once

#include <memory_resource>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ferrule/model_builder.hpp"

namespace ferrule::onnx {

using Subgraph = std::shared_ptr<const ModelBuilder>;
using NameSet = std::set<std::string_view>;

std::vector<const ModelBuilder*> subgraphs_of(const OnnxNode& node);
/// With those that its subgraphs take from around it.
NameSet names_read_by(const OnnxNode& node);

/// Gives a stable, unique name to each node that has none, or an earlier node's.
void name_nodes(std::vector<OnnxNode>& nodes);

/// Which node makes each value, and an order in which the nodes can run.
class Topology {
 public:
  /// A subgraph may read names that it does not define.
  enum class Nesting : uint8_t { model, subgraph };

  /// Throws on a cycle, or a name that is undefined or defined twice. `model` must outlive this.
  explicit Topology(const ModelBuilder& model, Nesting nesting = Nesting::model);

  bool defines(std::string_view value) const { return producers_.contains(value); }
  /// The index of the node that makes a value, if one does.
  std::optional<size_t> producer_of(std::string_view value) const {
    const auto found = producers_.find(value);
    return found != producers_.end() ? found->second : std::nullopt;
  }
  /// The indices of the nodes that these values need, each after those that it needs.
  std::vector<size_t> needed_by(const std::vector<std::string>& values) const;

 private:
  void define(std::string_view value, std::optional<size_t> producer);
  void sort(const std::vector<OnnxNode>& nodes);

  std::pmr::monotonic_buffer_resource memory_;
  // None for a leaf.
  std::pmr::unordered_map<std::string_view, std::optional<size_t>> producers_{&memory_};
  std::vector<SmallVector<size_t, 2>> dependencies_;
  std::vector<size_t> order_;
};

}  // namespace ferrule::onnx
