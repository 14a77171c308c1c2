#include "devices/gpu/backend.hpp"

#include "devices/gpu/fusion.hpp"
#include "devices/gpu/workspace.hpp"

namespace ferrule::gpu {

Backend make_backend(const std::shared_ptr<Driver>& driver, const Target& target) {
  return {
      .prepare = [target](const Graph& graph) { return fuse(graph, target); },
      .plan_node = [target](StepBuilder& steps,
                            const NodeTask& node) { return plan_node(steps, target, node); },
      .remote = {.upload =
                     [driver](std::span<const std::byte> bytes) { return driver->upload(bytes); },
                 .copy =
                     [target](StepBuilder& steps, const Operand& source,
                              const Operand& destination) {
                       plan_copy(steps, target, source, destination);
                     }},
      .make_workspace =
          [driver](bool is_profiled) {
            return std::make_unique<DeviceWorkspace>(driver, is_profiled);
          },
      .memory = driver->shared_memory(),
  };
}

}  // namespace ferrule::gpu
