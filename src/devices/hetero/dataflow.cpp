#include "devices/hetero/dataflow.hpp"

#include <algorithm>

#include "graph/encoded_weights.hpp"
#include "runtime/planned_values.hpp"

namespace ferrule::hetero {

Dataflow::Dataflow(const Graph& graph)
    : graph_(graph), is_copied_(planned_values(graph)), makers_(graph.value_count(), kCaller) {
  // For each copied value, those whose shapes it is made of. The inputs' shapes are always at hand.
  std::vector<Values> measured(graph.value_count());
  const auto connect = [&](Value value, size_t to) {
    if (!is_copied(value)) edges_.push_back({value, maker_of(value.id()), to, true});
    for (const Value source : measured[value.id()])
      edges_.push_back({source, maker_of(source.id()), to, false});
  };

  for (const Node& node : graph.nodes()) {
    if (is_encoded_weight(node.output())) is_copied_[node.first_value_id] = true;
    if (is_copied(node.output())) {
      Values& own = measured[node.first_value_id];
      const auto add = [&](Value value) {
        if (std::ranges::count(own, value) == 0) own.push_back(value);
      };
      for (const Value input : node.inputs) {
        if (maker_of(input.id()) != kCaller) add(input);
        std::ranges::for_each(measured[input.id()], add);
      }
    } else if (!node.op.is<Input>()) {
      for (const Value input : node.inputs) connect(input, work_.size());
      std::fill_n(&makers_[node.first_value_id], node.outputs.size(), work_.size());
      work_.push_back(&node);
    }
  }
  for (const Value output : graph.outputs()) connect(output, kCaller);
}

}  // namespace ferrule::hetero
