#include "devices/gpu/opencl/opencl.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "devices/gpu/opencl/program.hpp"
#include "devices/gpu/opencl/queue.hpp"

namespace ferrule::gpu::opencl {
namespace {

bool is_gpu(cl_device_id device) {
  return (fact<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
}

bool is_usable(cl_device_id device) {
  const std::string version = text_fact(device, CL_DEVICE_OPENCL_C_VERSION);
  return fact<cl_bool>(device, CL_DEVICE_AVAILABLE) != 0 &&
         fact<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) != 0 && version >= "OpenCL C 1.2";
}

bool has_extension(cl_device_id device, const char* name) {
  return text_fact(device, CL_DEVICE_EXTENSIONS).find(name) != std::string::npos;
}

std::string uuid_of(cl_device_id device) {
  if (!has_extension(device, "cl_khr_device_uuid")) return {};
  const auto bytes = fact<std::array<char, CL_UUID_SIZE_KHR>>(device, CL_DEVICE_UUID_KHR);
  return {bytes.begin(), bytes.end()};
}

// Only extensions tell. Intel's compiler picks 8, 16 or 32 for each kernel, and most often 16.
int64_t warp_threads_of(cl_device_id device) {
  const auto has = [&](const char* name) { return has_extension(device, name); };
  if (has("cl_nv_device_attribute_query")) return fact<cl_uint>(device, CL_DEVICE_WARP_SIZE_NV);
  if (has("cl_amd_device_attribute_query") && is_gpu(device))
    return fact<cl_uint>(device, CL_DEVICE_WAVEFRONT_WIDTH_AMD);
  return has("cl_intel_subgroups") ? 16 : 32;
}

Limits limits_of(cl_device_id device) {
  const auto bytes = [&](cl_device_info key) {
    return static_cast<int64_t>(fact<cl_ulong>(device, key));
  };
  const auto threads = static_cast<int64_t>(fact<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE));
  return {.name = text_fact(device, CL_DEVICE_NAME),
          .compiler = BuiltProgram::describe_compiler(device),
          .uuid = uuid_of(device),
          .is_integrated = fact<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0,
          .has_f16 = true,  // kernels only store it, which needs no extension
          .compute_units = fact<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS),
          .group_threads = threads,
          .warp_threads = std::min(warp_threads_of(device), threads),
          .local_bytes = bytes(CL_DEVICE_LOCAL_MEM_SIZE),
          .cache_bytes = bytes(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE),
          .memory_bytes = bytes(CL_DEVICE_GLOBAL_MEM_SIZE)};
}

class OpenClDriver final : public Driver {
 public:
  explicit OpenClDriver(cl_device_id device) : device_(device), limits_(limits_of(device)) {}

  const Limits& limits() const override { return limits_; }

  std::shared_ptr<std::byte> allocate(size_t bytes) override { return context()->allocate(bytes); }
  std::shared_ptr<std::byte> upload(std::span<const std::byte> bytes) override {
    return context()->upload(bytes);
  }
  std::unique_ptr<Queue> create_queue(bool is_profiled) override {
    return make_queue(context(), is_profiled);
  }

  std::shared_ptr<const Kernel> compile(std::string_view source) override {
    return std::make_shared<BuiltProgram>(context()->handle(), device_, source);
  }
  std::shared_ptr<const Kernel> load(std::span<const std::byte> binary) override {
    return std::make_shared<BuiltProgram>(context()->handle(), device_, binary);
  }

 private:
  // A context takes time and device memory, which listing the devices should not.
  std::shared_ptr<Context> context() {
    api();  // which throws in the child of a fork, where the lock may be held
    const std::lock_guard lock(mutex_);
    if (!context_) context_ = std::make_shared<Context>(device_);
    return context_;
  }

  cl_device_id device_;
  Limits limits_;
  std::mutex mutex_;
  std::shared_ptr<Context> context_;
};

// Calls a clGet...IDs function. To these, having none to list is an error.
template <class Id>
std::vector<Id> list(auto function, auto... arguments) {
  cl_uint count = 0;
  if (function(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Id> ids(count);
  if (function(arguments..., count, ids.data(), nullptr) != CL_SUCCESS) return {};
  return ids;
}

}  // namespace

std::vector<std::shared_ptr<Driver>> find_devices(bool all_kinds) {
  const Api& cl = api();
  static std::mutex mutex;  // several drivers initialise themselves here, and not safely
  const std::lock_guard lock(mutex);
  const auto platforms = list<cl_platform_id>(cl.clGetPlatformIDs);
  require(!platforms.empty(),
          "the OpenCL loader finds no driver; install the one from your GPU's maker");

  std::vector<std::shared_ptr<Driver>> gpus, others;
  std::vector<std::string> passed_over;
  for (cl_platform_id platform : platforms) {
    for (cl_device_id device :
         list<cl_device_id>(cl.clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      try {
        concerning(text_fact(device, CL_DEVICE_NAME), [&] {
          require(all_kinds || is_gpu(device), "not a GPU");
          require(is_usable(device), "not available for OpenCL C 1.2");
          (is_gpu(device) ? gpus : others).push_back(std::make_shared<OpenClDriver>(device));
        });
      } catch (const Error& error) {  // one broken driver must not hide the others
        passed_over.emplace_back(error.what());
      }
    }
  }
  gpus.insert(gpus.end(), others.begin(), others.end());
  require(!gpus.empty(), "the OpenCL drivers find no GPU{}",
          passed_over.empty() ? "" : " (" + join(passed_over, "; ") + ")");
  return gpus;
}

}  // namespace ferrule::gpu::opencl
