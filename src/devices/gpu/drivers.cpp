#include "devices/gpu/drivers.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "devices/gpu/cuda/cuda.hpp"
#include "devices/gpu/opencl/opencl.hpp"
#include "ferrule/any.hpp"

namespace ferrule::gpu {
namespace {

// The first is the default.
std::string_view choice_in(const char* variable, const std::vector<std::string_view>& choices) {
  const char* value = std::getenv(variable);
  if (value == nullptr || *value == '\0') return choices.front();
  return choices[concerning(variable, [&] { return Any(value).index_among(choices); })];
}

}  // namespace

bool lists_all_kinds() { return choice_in("FERRULE_OPENCL_DEVICES", {"gpu", "all"}) == "all"; }

void add_new_cards(Drivers& drivers, const Drivers& others) {
  const Drivers known = drivers;
  std::ranges::copy_if(others, std::back_inserter(drivers), [&](const auto& other) {
    const std::string& uuid = other->limits().uuid;
    return uuid.empty() ||
           std::ranges::none_of(known, [&](auto& driver) { return driver->limits().uuid == uuid; });
  });
}

Drivers find_drivers(bool all_kinds) {
  const std::string_view only = choice_in("FERRULE_GPU_DRIVER", {"any", "cuda", "opencl"});
  Drivers drivers;
  std::vector<std::string> obstacles;
  const auto search = [&](const auto& find) {
    try {
      add_new_cards(drivers, find());
    } catch (const Error& error) {
      obstacles.emplace_back(error.what());
    }
  };
#ifdef FERRULE_CUDA
  if (only != "opencl") search(cuda::find_devices);
#else
  require(only != "cuda", "FERRULE_GPU_DRIVER is cuda, but Ferrule was built without FERRULE_CUDA");
#endif
  if (only != "cuda") search([&] { return opencl::find_devices(all_kinds); });
  require(!drivers.empty(), "{}", join(obstacles, "; and "));
  std::ranges::stable_partition(drivers, [](auto& gpu) { return !gpu->limits().is_integrated; });
  return drivers;
}

}  // namespace ferrule::gpu
