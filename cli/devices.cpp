#include "commands.hpp"
#include "text.hpp"

namespace ferrule::cli {

void devices() {
  const Core core;
  for (const std::string& device : core.get_available_devices()) {
    std::vector<Row> rows;
    for (const char* key : {"FULL_DEVICE_NAME", "CPU_INSTRUCTION_SET", "INFERENCE_NUM_THREADS"}) {
      rows.push_back({key, core.get_property(device, key).as<std::string>()});
    }
    print_section(device, rows);
  }
}

}  // namespace ferrule::cli
