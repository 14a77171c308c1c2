#pragma once

#include <optional>
#include <pugixml.hpp>
#include <string_view>

#include "base/error.hpp"
#include "formats/onnx/attribute_text.hpp"

namespace ferrule::ir {

using Element = pugi::xml_node;

/// Empty if the attribute is missing.
inline std::string_view text_of(Element element, const char* attribute) {
  return element.attribute(attribute).value();
}

/// Throws if it is malformed, or is missing and has no default.
inline int64_t integer_of(Element element, const char* attribute,
                          std::optional<int64_t> otherwise = {}) {
  if (otherwise && element.attribute(attribute).empty()) return *otherwise;
  int64_t number = 0;
  require(onnx::parse_attribute(text_of(element, attribute), number),
          "<{}> needs an integer for '{}', but has '{}'", element.name(), attribute,
          text_of(element, attribute));
  return number;
}

}  // namespace ferrule::ir
