#pragma once

#include <string>

#include "ferrule/any.hpp"

namespace ferrule::cli {

/// A config for `compile_model`: the file, if one is named, under the flags' settings.
AnyMap make_config(const std::string& file, const std::string& device, AnyMap settings = {});

/// The setting that a value of `-hint` stands for. There is none for "none" or for no value.
AnyMap hint_setting(const std::string& hint);

}  // namespace ferrule::cli
