#include "devices/gpu/cuda/api.hpp"

#include "base/error.hpp"
#include "devices/gpu/fork_watch.hpp"

namespace ferrule::gpu::cuda {
namespace {

constexpr int kOldestRelease = 12, kNewestRelease = 13;

constinit ForkWatch fork_watch("CUDA");

std::string meaning_of(const Api& cu, CUresult status) {
  const char* text = nullptr;
  cu.cuGetErrorString(status, &text);
  return fmt::format("{} (CUDA error {})", text != nullptr ? text : "its driver refused",
                     static_cast<int>(status));
}

Api start() {
  const Api cu = concerning("NVIDIA's driver is missing or too old", [] { return Api(); });
  const CUresult status = cu.cuInit(0);
  if (status != CUDA_SUCCESS) fail("CUDA does not start: {}", meaning_of(cu, status));
  fork_watch.note_start();
  return cu;
}

}  // namespace

bool is_inherited() { return fork_watch.is_inherited(); }

const Api& api() {
  fork_watch.throw_if_inherited();
  static const Api started = start();
  return started;
}

void check(CUresult status, std::string_view action) {
  if (status == CUDA_SUCCESS) return;
  throw DeviceFailure(fmt::format("the GPU could not {}: {}", action, meaning_of(api(), status)));
}

SharedLibrary open_toolkit_library(std::string_view name) {
  const int driver = ask("answer a query", api().cuDriverGetVersion) / 1000;
  require(driver >= kOldestRelease, "NVIDIA's driver is older than CUDA {}", kOldestRelease);
  for (int release = std::min(driver, kNewestRelease);; --release) {
    try {
      return SharedLibrary(fmt::format("lib{}.so.{}", name, release).c_str());
    } catch (const Error&) {
      if (release == kOldestRelease) throw;
    }
  }
}

}  // namespace ferrule::gpu::cuda
