#include "wiring.hpp"

#include <map>

namespace ferrule::ort {
namespace {

std::map<std::string, size_t> positions_by_name(const ValueInfos& values) {
  std::map<std::string, size_t> positions;
  for (size_t i = 0; i < values.size(); ++i) positions.emplace(values[i].GetName(), i);
  return positions;
}

}  // namespace

Wiring::Wiring(const Piece& piece, Ort::ConstNode fused_node) {
  const auto given = positions_by_name(fused_node.GetInputs());
  for (const Ort::ConstValueInfo& input : piece.inputs) inputs.push_back(given.at(input.GetName()));
  const auto taken = positions_by_name(fused_node.GetOutputs());
  for (const Ort::ConstValueInfo& output : piece.outputs) {
    const auto found = taken.find(output.GetName());
    outputs.push_back(found == taken.end()
                          ? Output()
                          : Output{found->second, to_port(output).get_element_type()});
  }
}

}  // namespace ferrule::ort
