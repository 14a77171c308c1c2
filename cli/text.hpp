#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ferrule::cli {

/// Escapes control characters and invalid UTF-8, so that text from a file cannot steer a terminal.
std::string printable(std::string_view text);

using Row = std::vector<std::string>;

/// Prints a heading and, indented under it, rows in aligned columns. All is made printable.
void print_section(std::string_view heading, const std::vector<Row>& rows);

}  // namespace ferrule::cli
