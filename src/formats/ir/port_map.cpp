#include "formats/ir/port_map.hpp"

#include <algorithm>

namespace ferrule::ir {
namespace {

int64_t external_port(Element entry) { return integer_of(entry, "external_port_id"); }

}  // namespace

std::vector<Element> mapped_outputs(Element port_map) {
  std::vector<Element> entries;
  for (const Element entry : port_map.children("output")) {
    if (external_port(entry) >= 0) entries.push_back(entry);
  }
  std::ranges::sort(entries, {}, external_port);
  return entries;
}

BodyLayers::BodyLayers(Element body, std::string_view type) : body_(body), type_(type) {
  for (const Element layer : body.child("layers").children("layer")) {
    if (text_of(layer, "type") == type)
      positions_.emplace(integer_of(layer, "id"), std::ssize(positions_));
  }
}

int64_t BodyLayers::position_of(int64_t layer_id) const {
  require(positions_.contains(layer_id), "its <{}> has no {} with the id {}", body_.name(), type_,
          layer_id);
  return positions_.at(layer_id);
}

void add_loop_attributes(Element layer, OnnxNode& node) {
  const auto append = [&](const std::string& list, int64_t number) {
    const auto entry = node.attributes.try_emplace(list, std::vector<int64_t>()).first;
    auto* numbers = std::get_if<std::vector<int64_t>>(&entry->second);
    require(numbers != nullptr, "it cannot have the attribute '{}'", list);
    numbers->push_back(number);
  };
  const BodyLayers parameters(layer.child("body"), "Parameter"),
      results(layer.child("body"), "Result");
  const auto position_of = [&](Element entry, const char* attribute, bool is_input) {
    return (is_input ? parameters : results).position_of(integer_of(entry, attribute));
  };
  const auto add_entry = [&](Element entry, bool is_input) {
    const std::string side = is_input ? "input." : "output.";
    append(side + "internal_layer_id", position_of(entry, "internal_layer_id", is_input));
    if (is_input) append(side + "external_port_id", external_port(entry));
    for (const auto& [field, otherwise] :
         {std::pair("axis", 0), {"start", 0}, {"end", -1}, {"stride", 1}}) {
      append(side + field, integer_of(entry, field, otherwise));
    }
    append(side + "part_size",
           entry.attribute("axis").empty() ? 0 : integer_of(entry, "part_size", 1));
  };

  const Element port_map = layer.child("port_map");
  for (const Element entry : port_map.children()) {
    const bool is_input = entry.name() == std::string_view("input");
    if (is_input && external_port(entry) >= 0) add_entry(entry, true);
    if (const std::string purpose(text_of(entry, "purpose")); !purpose.empty()) {
      node.attributes[purpose] = position_of(entry, "internal_layer_id", is_input);
    }
  }
  for (const Element entry : mapped_outputs(port_map)) add_entry(entry, false);
  for (const Element edge : layer.child("back_edges").children("edge")) {
    append("from-layer", position_of(edge, "from-layer", false));
    append("to-layer", position_of(edge, "to-layer", true));
  }
}

}  // namespace ferrule::ir
