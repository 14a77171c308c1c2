#include "devices/gpu/cuda/cuda.hpp"

#include "base/error.hpp"
#include "devices/gpu/cuda/module.hpp"
#include "devices/gpu/cuda/queue.hpp"
#include "devices/gpu/cuda/routine_cache.hpp"

namespace ferrule::gpu::cuda {
namespace {

constexpr std::string_view kQuery = "answer a query";

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(int number)
      : number_(number),
        device_(ask(kQuery, api().cuDeviceGet, number)),
        architecture_(10 * fact(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                      fact(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)),
        limits_(find_limits()) {}

  const Limits& limits() const override { return limits_; }

  std::shared_ptr<std::byte> allocate(size_t bytes) override { return context().allocate(bytes); }
  std::shared_ptr<std::byte> upload(std::span<const std::byte> bytes) override {
    return context().upload(bytes);
  }
  std::unique_ptr<Queue> create_queue(bool is_profiled) override {
    return make_queue(context(), is_profiled);
  }

  std::shared_ptr<const Kernel> compile(std::string_view source) override {
    return load(compile_cubin(source, architecture_));
  }
  std::shared_ptr<const Kernel> load(std::span<const std::byte> binary) override {
    return load_cubin(context().handle(), {binary.begin(), binary.end()});
  }

  std::shared_ptr<Library> open_library() override {
    Context& started = context();
    const std::lock_guard lock(started.issuing());
    if (!routines_) routines_.emplace(started);
    return routines_->open();
  }
  std::shared_ptr<const DeviceMemory> shared_memory() override {
    return std::make_shared<DeviceMemory>(
        DeviceMemory{{MemoryLocation::Kind::device, number_},
                     [this](size_t bytes) { return context().allocate_for_caller(bytes); }});
  }

 private:
  int fact(CUdevice_attribute attribute) const {
    return ask(kQuery, api().cuDeviceGetAttribute, attribute, device_);
  }

  Limits find_limits() const {
    std::array<char, 256> name{};
    check(api().cuDeviceGetName(name.data(), name.size() - 1, device_), kQuery);
    const CUuuid uuid = ask(kQuery, api().cuDeviceGetUuid, device_);
    return {.name = name.data(),
            .compiler = describe_compiler(architecture_),
            .uuid = {uuid.bytes, sizeof uuid.bytes},
            .is_integrated = fact(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0,
            .has_f16 = true,
            .compute_units = fact(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
            .group_threads = fact(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
            .warp_threads = fact(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
            .local_bytes = fact(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
            .cache_bytes = fact(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
            .memory_bytes = static_cast<int64_t>(ask(kQuery, api().cuDeviceTotalMem, device_))};
  }

  // A context takes time and device memory, which listing the devices should not.
  Context& context() {
    api();  // which throws in the child of a fork, where the lock may be held
    const std::lock_guard lock(mutex_);
    if (!context_) context_.emplace(device_, number_);
    return *context_;
  }

  int number_;
  CUdevice device_;
  int architecture_;
  Limits limits_;
  std::mutex mutex_;
  std::optional<Context> context_;
  std::optional<RoutineCache> routines_;
};

std::vector<std::shared_ptr<Driver>> list_cards() {
  std::vector<std::shared_ptr<Driver>> cards;
  std::string obstacle = "CUDA finds no GPU";
  for (int number = 0, count = ask(kQuery, api().cuDeviceGetCount); number < count; ++number) {
    try {
      cards.push_back(std::make_shared<CudaDriver>(number));
    } catch (const Error& error) {  // which leaves that card to OpenCL
      obstacle = error.what();
    }
  }
  require(!cards.empty(), "{}", obstacle);
  return cards;
}

}  // namespace

std::vector<std::shared_ptr<Driver>> find_devices() {
  api();  // which throws in the child of a fork
  // Never destroyed, since NVIDIA's libraries may have shut down by then.
  static const auto& cards = *new std::vector(list_cards());
  return cards;
}

}  // namespace ferrule::gpu::cuda
