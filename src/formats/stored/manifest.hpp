#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"
#include "ferrule/port.hpp"
#include "formats/stored/container.hpp"

// What a manifest holds, to JSON and back. Reading throws a `Json::exception` if it is malformed.
namespace ferrule::stored {

/// JSON takes only UTF-8, and a name can be any bytes. So each that is not ASCII, and each '%', is
/// written as in a URL.
std::string escape(std::string_view text);

Json json_of(const AnyMap& map);
AnyMap map_from(const Json& json);

Json json_of(const std::vector<Port>& ports);
std::vector<Port> ports_from(const Json& json);

Json json_of(const std::vector<GivenSection>& sections);
std::vector<GivenSection> sections_from(const Json& json);

}  // namespace ferrule::stored
