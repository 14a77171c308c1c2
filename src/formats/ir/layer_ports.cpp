#include "formats/ir/layer_ports.hpp"

#include "base/text.hpp"
#include "formats/onnx/openvino/layers.hpp"

namespace ferrule::ir {

std::vector<std::string> split_names(std::string_view list) {
  std::vector<std::string> names(1);
  for (const char letter : list) {
    if (letter != ',') {
      names.back() += letter;
    } else if (names.back().ends_with('\\')) {
      names.back().back() = letter;
    } else {
      names.emplace_back();
    }
  }
  erase(names, "");
  return names;
}

PartialShape shape_of_port(Element port) {
  std::vector<Dimension> dimensions;
  for (const Element length : port.children("dim")) {
    const std::string_view text = trim(length.text().get());
    int64_t number = -1;
    require(text.empty() || text == "?" || onnx::parse_attribute(text, number),
            "a <dim> cannot be '{}'", text);
    require(dimensions.size() < kMaxRank, "its rank is past the limit of {}", kMaxRank);
    dimensions.emplace_back(std::max<int64_t>(number, -1));
  }
  return dimensions;
}

element::Type type_of_port(Element port) {
  return onnx::openvino::find_type_named(text_of(port, "precision")).value_or(element::f32);
}

Layout layout_of_port(Element port) {
  const Element entry =
      port.child("rt_info").find_child_by_attribute("attribute", "name", "layout");
  const std::string text(text_of(entry, "layout"));
  return text == "**SCALAR**" ? Layout() : Layout(text);
}

}  // namespace ferrule::ir
