#pragma once

#include <string>
#include <string_view>

#include "ferrule/export.hpp"

// A name in a model can be any bytes. These make it text, for whoever shows or saves it.
namespace ferrule {

/// One line of UTF-8 that cannot steer a terminal. Control characters, invisible ones and bytes
/// that are not UTF-8 are spelt as `\n`, `\x1b`, `\u202e` and `\xff`. Doing it again changes
/// nothing.
FERRULE_API std::string printable(std::string_view text);

/// The same with each backslash doubled, so that it can be read back.
FERRULE_API std::string escaped(std::string_view text);

/// For a format that can hold any UTF-8, such as JSON: the text if it is that, or else `escaped`.
FERRULE_API std::string as_utf8(std::string_view text);

}  // namespace ferrule
