#include "drawing.hpp"

#include <fmt/format.h>

#include <map>

#include "text.hpp"

namespace ferrule::cli {
namespace {

// Graphviz gives a meaning to backslashes and to HTML's entities, even in a quoted label.
std::string as_label(std::string_view text) {
  // It takes no string of over 16 KiB, and escaping can make one five times as long.
  constexpr size_t longest = 400;
  std::string label;
  for (const char letter : printable(shortened(text, longest))) {
    if (letter == '"' || letter == '\\') label += '\\';
    label += letter;
    if (letter == '&') label += "amp;";
  }
  return label;
}

/// Boxes are known by their numbers, so a name from the model is never more than a label.
class Drawing {
 public:
  struct Box {
    size_t number;
    std::string device;  // empty for a port
  };

  Box add_port(const Port& port) {
    text_ += fmt::format("  {} [label=\"{}\", shape=ellipse, fillcolor=white]\n", boxes_,
                         as_label(port.get_any_name()));
    return {boxes_++, {}};
  }

  Box add_node(const Operation& node, const std::string& device) {
    constexpr size_t scheme_size = 9;
    const size_t colour = colours_.emplace(device, colours_.size()).first->second % scheme_size + 1;
    text_ += fmt::format("  {} [label=\"{}\\n{} on {}\", fillcolor=\"/pastel19/{}\"]\n", boxes_,
                         as_label(node.name), as_label(node.type), as_label(device), colour);
    return {boxes_++, device};
  }

  void add_edge(const Box& from, const Box& to, std::string_view value) {
    const bool crosses = !from.device.empty() && !to.device.empty() && from.device != to.device;
    text_ +=
        fmt::format("  {} -> {}{}\n", from.number, to.number,
                    crosses ? fmt::format(" [label=\"{}\", style=bold]", as_label(value)) : "");
  }

  std::string text() const {
    return fmt::format("digraph model {{\n  node [shape=box, style=filled]\n{}}}\n", text_);
  }

 private:
  std::string text_;
  size_t boxes_ = 0;
  std::map<std::string, size_t> colours_;
};

}  // namespace

std::string draw(const Model& model) {
  Drawing drawing;
  std::map<std::string, Drawing::Box> makers;  // weights have none, and are left out
  std::vector<std::pair<std::string, Drawing::Box>> reads;
  for (const Port& input : model.inputs()) makers[input.get_any_name()] = drawing.add_port(input);
  const auto devices = model.get_affinities();
  for (const Operation& node : model.get_ops()) {
    if (node.type == "Constant") continue;
    const Drawing::Box box = drawing.add_node(node, devices.at(node.name));
    for (const std::string& value : node.inputs) reads.emplace_back(value, box);
    for (const std::string& value : node.outputs) makers[value] = box;
  }
  for (const Port& output : model.outputs())
    reads.emplace_back(output.get_any_name(), drawing.add_port(output));
  for (const auto& [value, reader] : reads) {
    if (makers.contains(value)) drawing.add_edge(makers[value], reader, value);
  }
  return drawing.text();
}

}  // namespace ferrule::cli
