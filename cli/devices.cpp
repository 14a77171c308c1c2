#include "commands.hpp"
#include "text.hpp"

namespace ferrule::cli {

void devices() {
  const Core core;
  for (const std::string& device : core.get_available_devices()) {
    const auto supported = core.get_property(device, supported_properties.name()).as<AnyMap>();
    std::vector<Row> rows;
    for (const char* key :
         {device::full_name.name(), cpu_instruction_set.name(), device::max_threads.name(),
          device::type.name(), device::compute_units.name(), device::memory_bytes.name()}) {
      if (supported.contains(key))
        rows.push_back({key, core.get_property(device, key).as<std::string>()});
    }
    print_section(device, rows);
  }
}

}  // namespace ferrule::cli
