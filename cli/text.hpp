#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ferrule/port.hpp"
#include "ferrule/printable.hpp"

namespace ferrule::cli {

/// With "..." for its middle, if it has more than `most_bytes`, which are at least 8.
std::string shortened(std::string_view text, size_t most_bytes);

/// The pieces between separators. A separator at the end adds none.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
std::string lower_case(std::string text);
std::string upper_case(std::string text);

/// "f32", "optional sequence of i64", "f32 by 3 keys".
std::string describe_type(const Port& port);

using Row = std::vector<std::string>;

/// Prints a heading and, indented under it, rows in aligned columns. All is made printable.
void print_section(std::string_view heading, const std::vector<Row>& rows);

}  // namespace ferrule::cli
