#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"
#include "ferrule/port.hpp"
#include "formats/stored/container.hpp"

// What a manifest holds, to JSON and back. Reading may throw a `Json::exception`.
namespace ferrule::stored {

/// JSON takes only UTF-8, and a name can be any bytes. So each that is not ASCII, and each '%', is
/// written as in a URL.
std::string escape(std::string_view text);

/// Unlike the library's conversions, these refuse other numbers.
int64_t integer_from(const Json& json);
std::vector<int64_t> integers_from(const Json& json);

/// These throw if maps are nested too deeply. `depth` counts those round this one.
Json json_of(const AnyMap& map, int depth = 0);
AnyMap map_from(const Json& json, int depth = 0);

Json json_of(const std::vector<Port>& ports);
std::vector<Port> ports_from(const Json& json);

Json json_of(const std::vector<GivenSection>& sections);
std::vector<GivenSection> sections_from(const Json& json);

}  // namespace ferrule::stored
