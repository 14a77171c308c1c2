#pragma once

#include <string>
#include <vector>

#include "ferrule/any.hpp"

namespace ferrule::cli {

/// What a device is called in a config and by the Core: "AUTO" for "AUTO:GPU,CPU".
std::string section_of(const std::string& device);
bool is_virtual(const std::string& device);

/// A config for `compile_model`: the file, if one is named, under the flags' settings.
AnyMap make_config(const std::string& file, const std::string& device, AnyMap settings = {});

/// Each argument is KEY=VALUE. Of two for one key, the later counts.
AnyMap parse_settings(const std::vector<std::string>& arguments);

/// The setting that a value of `-hint` stands for. There is none for "none" or for no value.
AnyMap hint_setting(const std::string& hint);

}  // namespace ferrule::cli
