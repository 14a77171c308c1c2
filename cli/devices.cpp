#include "commands.hpp"
#include "text.hpp"

namespace ferrule::cli {

void devices() {
  const Core core;
  for (const std::string& device : core.get_available_devices()) {
    std::vector<Row> rows;
    for (const char* key :
         {device::full_name.name(), cpu_instruction_set.name(), device::max_threads.name()}) {
      rows.push_back({key, core.get_property(device, key).as<std::string>()});
    }
    print_section(device, rows);
  }
}

}  // namespace ferrule::cli
