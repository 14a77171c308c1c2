#include "devices/gpu/cuda/module.hpp"

#include <nvrtc.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "devices/gpu/cuda/stream.hpp"
#include "ferrule/device_failure.hpp"

namespace ferrule::gpu::cuda {
namespace {

// What dialect.hpp leaves to the driver. It needs no header, so NVRTC alone can compile it.
constexpr std::string_view kDefinitions = R"CUDA(
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;

#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FC00000)

#define KERNEL(x, y, z) extern "C" __global__ __launch_bounds__((x) * (y) * (z))
#define FUNCTION static __device__ inline
#define GLOBAL
#define LOCAL __shared__
#define IN_LOCAL
#define ALIGNED __attribute__((aligned(16)))
#define POINTER(p) char* const p
#define AT(p) (p)
#define GROUP(axis) ((int)(axis == 0 ? blockIdx.x : axis == 1 ? blockIdx.y : blockIdx.z))
#define THREAD(axis) ((int)(axis == 0 ? threadIdx.x : axis == 1 ? threadIdx.y : threadIdx.z))
#define BARRIER() __syncthreads()

FUNCTION float float_of_half(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
FUNCTION u16 half_of_float(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
FUNCTION float float_of_bits(u32 bits) { return __uint_as_float(bits); }
FUNCTION u32 bits_of_float(float value) { return __float_as_uint(value); }
FUNCTION bool claim(int* flag) { return atomicCAS(flag, 0, 1) == 0; }
#line 1
)CUDA";

void check_compiler(nvrtcResult status) {
  if (status == NVRTC_SUCCESS) return;
  throw DeviceFailure(
      fmt::format("the GPU could not compile a kernel: NVRTC error {}", static_cast<int>(status)));
}

struct Nvrtc {
  SharedLibrary library = open_toolkit_library("nvrtc");

  FERRULE_FIND(nvrtcVersion);
  FERRULE_FIND(nvrtcGetNumSupportedArchs);
  FERRULE_FIND(nvrtcGetSupportedArchs);
  FERRULE_FIND(nvrtcCreateProgram);
  FERRULE_FIND(nvrtcDestroyProgram);
  FERRULE_FIND(nvrtcCompileProgram);
  FERRULE_FIND(nvrtcGetProgramLogSize);
  FERRULE_FIND(nvrtcGetProgramLog);
  FERRULE_FIND(nvrtcGetCUBINSize);
  FERRULE_FIND(nvrtcGetCUBIN);

  std::string version = find_version();

  std::string find_version() const {
    int major = 0, minor = 0;
    check_compiler(nvrtcVersion(&major, &minor));
    return fmt::format("{}.{}", major, minor);
  }
};

Nvrtc load_nvrtc() {
  Nvrtc loaded = concerning("CUDA needs NVRTC, from the toolkit or the wheel nvidia-cuda-nvrtc",
                            [] { return Nvrtc(); });
  try {
    // NVRTC opens this by its name alone, and so would not find the one in its wheel.
    const SharedLibrary builtins(("libnvrtc-builtins.so." + loaded.version).c_str());
  } catch (const Error&) {
    return loaded;  // it may know of one that we cannot see
  }
  return loaded;
}

const Nvrtc& nvrtc() {
  static const Nvrtc& loaded = *new Nvrtc(load_nvrtc());
  return loaded;
}

class Module final : public Command {
 public:
  Module(CUcontext context, std::vector<std::byte> cubin) : cubin_(std::move(cubin)) {
    const Current current(context);
    module_ = {ask("load a kernel", api().cuModuleLoadData, cubin_.data()), {context}};
    function_ = ask("load a kernel", api().cuModuleGetFunction, module_.get(), "run");
  }

  std::vector<std::byte> binary() const override { return cubin_; }

  void issue(CUstream stream, const Launch& launch,
             std::span<const DevicePointer> pointers) const override {
    std::vector<void*> arguments;
    arguments.reserve(pointers.size() + launch.words.size());
    for (const DevicePointer& pointer : pointers) {
      arguments.push_back(static_cast<void*>(const_cast<DevicePointer*>(&pointer)));
    }
    for (const uint32_t& word : launch.words) arguments.push_back(const_cast<uint32_t*>(&word));
    const Extent &groups = launch.groups, &threads = launch.threads;
    check(api().cuLaunchKernel(function_, groups[0], groups[1], groups[2], threads[0], threads[1],
                               threads[2], /*sharedMemBytes=*/0, stream, arguments.data(), nullptr),
          "launch a kernel");
  }

 private:
  std::vector<std::byte> cubin_;
  Owned<CUmodule, &Api::cuModuleUnload> module_;
  CUfunction function_ = nullptr;
};

}  // namespace

std::string describe_compiler(int architecture) {
  int count = 0;
  check_compiler(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check_compiler(nvrtc().nvrtcGetSupportedArchs(known.data()));
  require(std::ranges::count(known, architecture) > 0, "NVRTC {} cannot compile for sm_{}",
          nvrtc().version, architecture);
  return fmt::format("sm_{}; NVRTC {}; definitions {:x}", architecture, nvrtc().version,
                     std::hash<std::string_view>()(kDefinitions));
}

// NVRTC's defaults are those of IEEE: it keeps subnormals, and rounds quotients and roots exactly.
std::vector<std::byte> compile_cubin(std::string_view source, int architecture) {
  const Nvrtc& rtc = nvrtc();
  const std::string whole = std::string(kDefinitions).append(source);
  nvrtcProgram program = nullptr;
  check_compiler(rtc.nvrtcCreateProgram(&program, whole.c_str(), "run.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(rtc.nvrtcDestroyProgram)> owner(
      &program, rtc.nvrtcDestroyProgram);

  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  const std::array options{target.c_str(), "--std=c++17", "--disable-warnings"};
  size_t size = 0;
  if (rtc.nvrtcCompileProgram(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    check_compiler(rtc.nvrtcGetProgramLogSize(program, &size));
    std::string log(size + 1, '\0');
    check_compiler(rtc.nvrtcGetProgramLog(program, log.data()));
    log.resize(log.find('\0'));
    throw DeviceFailure(fmt::format("the GPU could not compile a kernel:\n{}", trim(log)));
  }
  check_compiler(rtc.nvrtcGetCUBINSize(program, &size));
  std::vector<std::byte> cubin(size);
  check_compiler(rtc.nvrtcGetCUBIN(program, reinterpret_cast<char*>(cubin.data())));
  return cubin;
}

std::shared_ptr<const Kernel> load_cubin(CUcontext context, std::vector<std::byte> cubin) {
  return std::make_shared<Module>(context, std::move(cubin));
}

}  // namespace ferrule::gpu::cuda
