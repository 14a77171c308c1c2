#include "formats/stored/manifest.hpp"

#include <charconv>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/tensor_access.hpp"

namespace ferrule::stored {
namespace {

std::string unescape(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<uint8_t>(text[i]);
    if (byte == '%') {
      const std::string_view digits = text.substr(i + 1, 2);
      std::from_chars(digits.begin(), digits.end(), byte, 16);
      i += 2;
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string text_from(const Json& json) { return unescape(json.get_ref<const std::string&>()); }

Json json_of_texts(const std::vector<std::string>& texts) {
  Json json = Json::array();
  for (const std::string& text : texts) json.push_back(escape(text));
  return json;
}

std::vector<std::string> texts_from(const Json& json) {
  std::vector<std::string> texts;
  for (const Json& text : json) texts.push_back(text_from(text));
  return texts;
}

void require_shallow(int depth) {
  require(depth < kMaxNesting, "its maps are nested more than {} deep", kMaxNesting);
}

Json json_of_value(const Any& value, int depth) {
  if (value.is<bool>()) return value.as<bool>();
  if (value.is<int64_t>()) return value.as<int64_t>();
  if (value.is<AnyMap>()) return json_of(std::get<AnyMap>(value.variant()), depth + 1);
  if (value.is<std::vector<std::string>>())
    return json_of_texts(value.as<std::vector<std::string>>());
  return escape(value.as<std::string>());
}

Any value_from(const Json& json, int depth) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number()) return integer_from(json);
  if (json.is_object()) return map_from(json, depth + 1);
  if (json.is_array()) return texts_from(json);
  return text_from(json);
}

// An axis is a length, a name for any length, or a range.
Json json_of_shape(const PartialShape& shape) {
  if (!shape.has_rank()) return nullptr;
  Json json = Json::array();
  for (const Dimension& axis : shape) {
    if (axis.is_static()) {
      json.push_back(axis.get_length());
    } else if (axis == Dimension()) {
      json.push_back(escape(axis.get_name()));
    } else {
      json.push_back(Json::array({axis.get_min_length(), axis.get_max_length()}));
    }
  }
  return json;
}

PartialShape shape_from(const Json& json) {
  if (json.is_null()) return PartialShape::dynamic();
  std::vector<Dimension> axes;
  for (const Json& axis : json) {
    if (axis.is_number()) {
      axes.emplace_back(integer_from(axis));
    } else if (axis.is_string()) {
      axes.emplace_back(text_from(axis));
    } else {
      axes.emplace_back(integer_from(axis.at(0)), integer_from(axis.at(1)));
    }
  }
  return axes;
}

Json json_of_port(const Port& port) {
  Json json;
  json["name"] = escape(port.get_any_name());
  json["type"] = std::string(element::to_string(port.get_element_type()));
  json["shape"] = json_of_shape(port.get_partial_shape());
  const auto& [is_sequence, is_optional, keys] = port.get_form();
  if (is_sequence) json["sequence"] = true;
  if (is_optional) json["optional"] = true;
  if (keys) {
    json["keys"] = keys.get_element_type() == element::string ? json_of_texts(keys.get_strings())
                                                              : Json(to_vector<int64_t>(keys));
  }
  const auto& [aliases, layout, node] = port.get_labels();
  if (!aliases.empty()) json["aliases"] = json_of_texts(aliases);
  if (!layout.empty()) json["layout"] = layout.to_string();
  if (!node.empty()) json["node"] = escape(node);
  return json;
}

Port port_from(const Json& json) {
  PortForm form{json.contains("sequence"), json.contains("optional")};
  if (const auto keys = json.find("keys"); keys != json.end()) {
    const Shape count{std::ssize(*keys)};
    form.keys = keys->empty() || keys->front().is_string()
                    ? Tensor::of_strings(count, texts_from(*keys))
                    : make_tensor(count, integers_from(*keys));
  }
  PortLabels labels;
  if (json.contains("aliases")) labels.aliases = texts_from(json["aliases"]);
  if (json.contains("layout")) labels.layout = text_from(json["layout"]);
  if (json.contains("node")) labels.node = text_from(json["node"]);
  return {text_from(json.at("name")), Any(text_from(json.at("type"))).as<element::Type>(),
          shape_from(json.at("shape")), std::move(form), std::move(labels)};
}

}  // namespace

std::string escape(std::string_view text) {
  std::string ascii;
  for (const char character : text) {
    const auto byte = static_cast<uint8_t>(character);
    if (byte < 0x80 && byte != '%') {
      ascii += character;
    } else {
      ascii += fmt::format("%{:02X}", byte);
    }
  }
  return ascii;
}

int64_t integer_from(const Json& json) {
  require(json.is_number_integer(), "it is damaged: its manifest has no integer where one is due");
  return json.get<int64_t>();
}

std::vector<int64_t> integers_from(const Json& json) {
  std::vector<int64_t> numbers;
  for (const Json& number : json) numbers.push_back(integer_from(number));
  return numbers;
}

Json json_of(const AnyMap& map, int depth) {
  require_shallow(depth);
  Json json = Json::object();
  for (const auto& [key, value] : map) json[escape(key)] = json_of_value(value, depth);
  return json;
}

AnyMap map_from(const Json& json, int depth) {
  require_shallow(depth);
  AnyMap map;
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>())
    map[unescape(key)] = value_from(value, depth);
  return map;
}

Json json_of(const std::vector<Port>& ports) {
  Json json = Json::array();
  for (const Port& port : ports) json.push_back(json_of_port(port));
  return json;
}

std::vector<Port> ports_from(const Json& json) {
  std::vector<Port> ports;
  for (const Json& port : json) ports.push_back(port_from(port));
  return ports;
}

Json json_of(const std::vector<GivenSection>& sections) {
  Json json = Json::array();
  for (const auto& [rank, device, scope, settings] : sections) {
    json.push_back(json_of(
        AnyMap{{"rank", rank}, {"device", device}, {"scope", scope}, {"settings", settings}}));
  }
  return json;
}

std::vector<GivenSection> sections_from(const Json& json) {
  std::vector<GivenSection> sections;
  for (const Json& section : json) {
    const int64_t rank = integer_from(section.at("rank"));
    // Each export adds a few.
    require(rank >= 0 && rank <= INT32_MAX, "it is damaged: a section has the rank {}", rank);
    sections.push_back({rank, text_from(section.at("device")), texts_from(section.at("scope")),
                        map_from(section.at("settings"))});
  }
  return sections;
}

}  // namespace ferrule::stored
