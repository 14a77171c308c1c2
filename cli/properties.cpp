#include "commands.hpp"
#include "text.hpp"

namespace ferrule::cli {

void properties() {
  for (const PropertyDescription& property : describe_properties()) {
    std::vector<Row> rows = {
        {"meaning", property.help},
        {"values", property.values},
        {"default", property.default_value},
        {"devices", join(property.devices, ", ")},
    };
    erase_if(rows, [](const Row& row) { return row.back().empty(); });
    print_section(property.key + (property.is_writable ? "" : " (read-only)"), rows);
  }
}

}  // namespace ferrule::cli
