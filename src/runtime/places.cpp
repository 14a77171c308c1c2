#include "runtime/places.hpp"

#include <algorithm>
#include <ranges>

#include "ops/assembly.hpp"

namespace ferrule {

std::vector<std::optional<Place>> find_places(const Graph& graph) {
  std::vector<std::optional<Place>> places(graph.value_count());
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const auto* concat = node.op.as<ops::Concat>();
    if (concat == nullptr) continue;
    const auto length = [&](Value value) { return value.shape()[concat->axis]; };
    if (!std::ranges::all_of(node.inputs, &Dim::is_constant, length)) continue;

    const Value result = node.output();
    const Place own{result.id(), concat->axis, 0, length(result).value()};
    std::optional<Place>& place = places[result.id()];
    if (!place) place = own;
    Place next = place->axis == concat->axis ? *place : own;
    for (const Value input : node.inputs) {
      if (!places[input.id()]) places[input.id()] = next;
      next.start += length(input).value();
    }
  }
  return places;
}

}  // namespace ferrule
