#include "check/side.hpp"

#include <fmt/core.h>

#include "config.hpp"
#include "ferrule/error.hpp"
#include "input_files.hpp"
#include "text.hpp"

namespace ferrule::cli {

Side::Side(std::string role, const std::vector<std::string>& words, std::string default_device)
    : role_(std::move(role)) {
  std::string file;
  std::vector<std::string> settings;
  const auto set_once = [&](std::string& slot, const std::string& word, const char* kind) {
    if (!slot.empty()) {
      throw Error(fmt::format("the {} has two {}: '{}' and '{}'", role_, kind, slot, word));
    }
    slot = word;
  };
  for (const std::string& word : words) {
    if (lower_case(word).ends_with(".json")) {
      set_once(file, word, "config files");
    } else if (word.find('=') != std::string::npos) {
      settings.push_back(word);
    } else {
      set_once(device_, word, "devices");
    }
  }
  if (device_.empty()) device_ = std::move(default_device);
  other_words_ = settings;
  if (!file.empty()) other_words_.insert(other_words_.begin(), file);

  AnyMap properties = parse_settings(settings);
  // The CPU would stand in for the device that is to be checked.
  if (device_.starts_with("AUTO")) properties.insert(intel_auto::enable_startup_fallback(false));
  config_ = make_config(file, device_, properties);
}

std::string Side::describe() const {
  return other_words_.empty() ? device_ : fmt::format("{} {}", device_, join(other_words_, " "));
}

Side::Run Side::run(const Core& core, const std::shared_ptr<const Model>& model,
                    const std::vector<Tensor>& inputs) const try {
  const CompiledModel compiled = core.compile_model(model, device_, config_);
  return {compiled, run_once(compiled, inputs)};
} catch (const Error& cause) {
  throw Error(fmt::format("the {} ({}): {}", role_, describe(), cause.what()));
}

}  // namespace ferrule::cli
