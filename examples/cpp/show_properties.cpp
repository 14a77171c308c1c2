// Shows that a config has reached the hardware:
//   show_properties examples/digits/digits.onnx AUTO examples/cpp/auto.json
// Apart from `load_config` and `Error`, this is code for OpenVINO with the namespace changed.
#include <ferrule/ferrule.hpp>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>

namespace ov = ferrule;

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: show_properties MODEL.onnx DEVICE CONFIG.json\n";
    return 2;
  }
  std::ostringstream file;
  if (!(file << std::ifstream(argv[1], std::ios::binary).rdbuf())) {
    std::cerr << argv[1] << " cannot be read\n";
    return 1;
  }
  const std::string bytes = file.str();
  const ov::AnyMap config = ferrule::load_config(argv[3]);

  const ov::Core core;
  const ov::CompiledModel compiled = core.compile_model(bytes, ov::Tensor(), argv[2], config);

  std::cout << "Model:\n";
  for (const ov::PropertyName& key : compiled.get_property(ov::supported_properties)) {
    if (key == ov::supported_properties) continue;
    if (key != ov::device::properties) {
      std::cout << "  " << key << ": " << compiled.get_property(key).as<std::string>() << '\n';
      continue;
    }
    for (const auto& [device, settings] : compiled.get_property(ov::device::properties)) {
      std::cout << "  " << device << ":\n";
      for (const auto& [name, value] : settings.as<ov::AnyMap>())
        std::cout << "    " << name << ": " << value.as<std::string>() << '\n';
    }
  }
} catch (const ferrule::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
