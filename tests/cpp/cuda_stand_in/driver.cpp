// libcuda, with an sm_90 card and an sm_80 one. PoCL runs the kernels, from their sources.
#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <map>
#include <set>

#include "base/error.hpp"
#include "devices/gpu/opencl/opencl.hpp"
#include "stand_in.hpp"

using Work = std::function<void()>;

struct CUctx_st {
  int architecture;
  CUstream default_stream = nullptr;
};
struct CUstream_st {
  CUcontext context;
  std::deque<Work> waiting = {};
  int64_t done = 0;
  CUgraph capture = nullptr;

  void run_until(int64_t count) {
    for (; done < count; ++done, waiting.pop_front()) waiting.front()();
  }
  int64_t end() const { return done + std::ssize(waiting); }
};
struct CUevent_st {
  bool is_timed;
  CUstream stream = nullptr;
  int64_t position = 0;
};
struct CUgraph_st {
  std::vector<Work> work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUfunc_st {
  CUcontext context;
  std::string source;
  std::shared_ptr<const ferrule::gpu::Kernel> kernel = {};
};
struct CUmod_st : CUfunc_st {};

namespace ferrule::stand_in {
namespace {

constexpr size_t kMemoryBytes = size_t{1} << 30;
// The host cannot follow an address: it is this bit, an allocation's number, and an offset.
constexpr uint64_t kOnDevice = uint64_t{1} << 62;
constexpr int kNumberShift = 36;

struct Allocation {
  CUcontext context;
  std::vector<std::byte> bytes;
  bool is_ready = true;
};

struct State {
  std::recursive_mutex mutex;
  std::map<std::string, int64_t> calls;
  std::set<std::string> refused;
  std::array<CUctx_st, 2> cards{{{90}, {80}}};
  std::map<uint64_t, Allocation> allocations;
  uint64_t next_number = 1;
  size_t bytes_in_use = 0;
  std::map<const std::byte*, std::vector<std::byte>> pinned;
  /// Streams, events, graphs and modules.
  std::set<const void*> objects;
};
State& state = *new State();
thread_local std::vector<CUcontext> contexts;

template <class T>
CUresult make(T** place, T object) {
  state.objects.insert(*place = new T(std::move(object)));
  return CUDA_SUCCESS;
}

template <class T>
T& living(T* object) {
  insist(state.objects.contains(object), "an object is used after it was destroyed");
  return *object;
}

CUresult destroy(auto* object) {
  state.objects.erase(&living(object));
  delete object;
  return CUDA_SUCCESS;
}

CUstream_st& stream_at(CUstream stream) {
  CUcontext current = contexts.back();
  if (stream == nullptr || stream == CU_STREAM_LEGACY) {
    if (current->default_stream == nullptr) current->default_stream = new CUstream_st{current};
    return *current->default_stream;
  }
  insist(living(stream).context == current, "a stream is used in another context");
  return *stream;
}

CUstream_st& outside_capture(CUstream stream) {
  insist(stream_at(stream).capture == nullptr, "this is not allowed in a capture");
  return stream_at(stream);
}

// The nearest, since a view's origin may lie before its memory.
uint64_t number_of(CUdeviceptr address) {
  return (address - kOnDevice + (uint64_t{1} << (kNumberShift - 1))) >> kNumberShift;
}
int64_t offset_of(CUdeviceptr address) {
  return static_cast<int64_t>(address - kOnDevice - (number_of(address) << kNumberShift));
}

Allocation& allocation_at(CUdeviceptr address) {
  const auto found = state.allocations.find(number_of(address));
  insist(found != state.allocations.end(), "an address is in no living allocation");
  insist(found->second.is_ready, "memory from a pool is used before its stream has got there");
  return found->second;
}

std::byte* bytes_at(CUdeviceptr address, size_t count) {
  std::vector<std::byte>& bytes = allocation_at(address).bytes;
  insist(offset_of(address) >= 0 && offset_of(address) + count <= bytes.size(),
         "an access is out of bounds");
  return bytes.data() + offset_of(address);
}

bool is_pinned(const void* memory, size_t count) {
  const auto* first = static_cast<const std::byte*>(memory);
  auto block = state.pinned.upper_bound(first);
  if (block == state.pinned.begin()) return false;
  --block;
  return first + count <= block->first + block->second.size();
}

CUresult allocate(CUdeviceptr* address, size_t bytes) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > kMemoryBytes - state.bytes_in_use) return CUDA_ERROR_OUT_OF_MEMORY;
  state.bytes_in_use += bytes;
  state.allocations[state.next_number] = {contexts.back(), std::vector(bytes, std::byte{0xFF})};
  *address = kOnDevice + (state.next_number++ << kNumberShift);
  return CUDA_SUCCESS;
}

void release(CUdeviceptr address) {
  insist(offset_of(address) == 0, "what is freed is not an allocation's start");
  state.bytes_in_use -= allocation_at(address).bytes.size();
  state.allocations.erase(number_of(address));
}

void run_on_pocl(CUfunc_st& function, gpu::Launch launch,
                 const std::vector<CUdeviceptr>& addresses) {
  static gpu::Driver& pocl = *(new auto(gpu::opencl::find_devices(true)))->back();
  static gpu::Queue& queue = *pocl.create_queue(false).release();
  if (!function.kernel) function.kernel = pocl.compile(function.source);
  launch.kernel = function.kernel;
  std::map<Allocation*, std::shared_ptr<std::byte>> copies;
  std::vector<gpu::DevicePointer> pointers;
  for (const CUdeviceptr address : addresses) {
    Allocation& allocation = allocation_at(address);
    insist(allocation.context == function.context, "a kernel reads another card's memory");
    std::shared_ptr<std::byte>& copy = copies[&allocation];
    if (!copy) copy = pocl.upload(allocation.bytes);
    pointers.push_back(copy.get() + offset_of(address));
  }
  queue.launch(launch, pointers);
  for (const auto& [allocation, copy] : copies) queue.download(allocation->bytes, copy.get());
  queue.finish();
}

}  // namespace

void insist(bool condition, std::string_view rule) {
  if (condition) return;
  fmt::print(stderr, "CUDA's stand-in: {}\n", rule);
  std::abort();
}

Call::Call(const char* function, bool needs_context)
    : lock_(state.mutex), is_refused_(state.refused.contains(function)) {
  ++state.calls[function];
  if (needs_context && contexts.empty()) insist(false, fmt::format("{} has no context", function));
}

void enqueue(CUstream stream, Work work) {
  CUstream_st& target = stream_at(stream);
  target.capture != nullptr ? target.capture->work.push_back(std::move(work))
                            : target.waiting.push_back(std::move(work));
}

Tensor tensor_at(const void* address, element::Type type, const View& view) {
  const auto size = static_cast<int64_t>(element::size_of(type));
  Strides strides = view.strides;
  int64_t bytes = size;
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    bytes += (view.shape[axis] - 1) * (strides[axis] *= size);
  }
  const auto number = std::bit_cast<CUdeviceptr>(address);
  insist(number % 16 == 0, "an array is not aligned as its routine was promised");
  return {type, view.shape, bytes_at(number, bytes), strides};
}

void check_scratch(const void* address, size_t bytes) {
  const auto number = std::bit_cast<CUdeviceptr>(address);
  insist(number % 256 == 0, "scratch memory is not aligned to 256 bytes");
  std::memset(bytes_at(number, bytes), 0xFF, bytes);
}

}  // namespace ferrule::stand_in

using namespace ferrule::stand_in;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

// For the tests.

int64_t stand_in_calls(const char* function) {
  const Call call(__func__, false);
  return state.calls[function];
}
/// "kernels" leaves out their work, but not their compilation.
void stand_in_refuse(const char* function) {
  const Call call(__func__, false);
  state.refused.insert(function);
}
int64_t stand_in_objects() {
  const Call call(__func__, false);
  for (const CUctx_st& card : state.cards) {
    if (card.default_stream != nullptr) card.default_stream->run_until(card.default_stream->end());
  }
  return std::ssize(state.objects) + std::ssize(state.allocations) + std::ssize(state.pinned);
}

CUresult cuInit(unsigned flags) { return flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }
/// NVRTC asks, to reach the driver's cache.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*name*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuDriverGetVersion(int* version) { return *version = 12090, CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult status, const char** text) {
  return *text = status == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "refused", CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int* count) { return *count = state.cards.size(), CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int number) { return *device = number, CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  return *bytes = kMemoryBytes, CUDA_SUCCESS;
}
CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  std::snprintf(name, size, "Stand-in for sm_%d", state.cards.at(device).architecture);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return *uuid = {{static_cast<char>(device)}}, CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  *value = std::map<CUdevice_attribute, int>{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, state.cards.at(device).architecture / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, 0},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 50 << 20}}[attribute];
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return *context = &state.cards.at(device), CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext context) { return contexts.push_back(context), CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext* context) {
  const Call call(__func__);
  *context = contexts.back();
  return contexts.pop_back(), CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return *context = contexts.empty() ? nullptr : contexts.back(), CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const Call call(__func__);
  return allocate(address, bytes);
}
CUresult cuMemFree(CUdeviceptr address) {
  const Call call(__func__);
  return release(address), CUDA_SUCCESS;
}
CUresult cuMemAllocHost(void** memory, size_t bytes) {
  const Call call(__func__);
  std::vector block(bytes, std::byte{0xFF});
  *memory = block.data();
  state.pinned[static_cast<std::byte*>(*memory)] = std::move(block);
  return CUDA_SUCCESS;
}
CUresult cuMemFreeHost(void* memory) {
  const Call call(__func__);
  insist(state.pinned.erase(static_cast<std::byte*>(memory)) == 1, "this was not pinned");
  return CUDA_SUCCESS;
}
CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  insist(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
             properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
         "a pool is not on a device");
  *pool = reinterpret_cast<CUmemoryPool>(&state.cards.at(properties->location.id));
  return CUDA_SUCCESS;
}
CUresult cuMemPoolSetAttribute(CUmemoryPool /*pool*/, CUmemPool_attribute /*name*/,
                               void* /*value*/) {
  return CUDA_SUCCESS;
}
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream) {
  const Call call(__func__);
  insist(reinterpret_cast<CUcontext>(pool) == contexts.back(), "a pool is another card's");
  if (const CUresult status = allocate(address, bytes); status != CUDA_SUCCESS) return status;
  Allocation& allocation = allocation_at(*address);
  allocation.is_ready = false;
  return enqueue(stream, [&allocation] { allocation.is_ready = true; }), CUDA_SUCCESS;
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  const Call call(__func__);
  return enqueue(stream, [=] { release(address); }), CUDA_SUCCESS;
}

// From pageable memory, a copy has read its source when it returns.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  const Call call(__func__);
  if (is_pinned(from, bytes)) {
    enqueue(stream, [=] {
      insist(is_pinned(from, bytes), "pinned memory was freed while a copy needed it");
      std::memcpy(bytes_at(to, bytes), from, bytes);
    });
  } else {
    const Call pageable("pageable copy");
    outside_capture(stream).waiting.emplace_back(
        [to, staged = std::string(static_cast<const char*>(from), bytes)] {
          std::memcpy(bytes_at(to, staged.size()), staged.data(), staged.size());
        });
  }
  return CUDA_SUCCESS;
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const Call call(__func__);
  enqueue(stream, [=] {
    insist(is_pinned(to, bytes), "a result is not copied to pinned memory");
    std::memcpy(to, bytes_at(from, bytes), bytes);
  });
  return CUDA_SUCCESS;
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const Call call(__func__);
  enqueue(stream, [=] { std::memcpy(bytes_at(to, bytes), bytes_at(from, bytes), bytes); });
  return CUDA_SUCCESS;
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  const Call call(__func__);
  return enqueue(stream, [=] { std::memset(bytes_at(to, bytes), value, bytes); }), CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const Call call(__func__);
  const std::string_view text = static_cast<const char*>(image), last_definition = "#line 1\n";
  if (!text.starts_with(fmt::format("{}sm_{}\n", kCubinHeading, contexts.back()->architecture))) {
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  }
  insist(std::memcmp(text.end() + 1, "\177ELF", 4) == 0, "NVRTC has made no cubin");
  return make(module, {{contexts.back(), std::string(text.substr(text.find(last_definition)))}});
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const Call call(__func__);
  *function = &living(module);
  return module->source.find(fmt::format("void {}(", name)) != std::string::npos
             ? CUDA_SUCCESS
             : CUDA_ERROR_NOT_FOUND;
}
CUresult cuModuleUnload(CUmodule module) {
  const Call call(__func__);
  return destroy(module);
}
CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads_x,
                        unsigned threads_y, unsigned threads_z, unsigned /*shared_bytes*/,
                        CUstream stream, void** arguments, void** /*extra*/) {
  const Call call(__func__);
  if (call.is_refused()) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  insist(living(function).context == contexts.back(), "a kernel is launched in another context");
  insist(std::min({x, y, z}) > 0 && std::max(y, z) <= 65535, "a grid is out of range");
  ferrule::gpu::Launch launch{nullptr, {x, y, z}, {threads_x, threads_y, threads_z}};
  std::vector<CUdeviceptr> addresses;
  const std::string& source = function->source;
  const size_t first = source.find("void run(") + 8, end = source.find(") {", first);
  for (size_t at = first; at < end; at = source.find(',', at + 1), ++arguments) {
    source.compare(source.find_first_not_of("(, ", at), 7, "POINTER") == 0
        ? addresses.push_back(*static_cast<CUdeviceptr*>(*arguments))
        : launch.words.push_back(*static_cast<uint32_t*>(*arguments));
  }
  enqueue(stream, [=] {
    if (!Call("kernels", false).is_refused()) run_on_pocl(living(function), launch, addresses);
  });
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  const Call call(__func__);
  insist(flags == CU_STREAM_NON_BLOCKING, "a capture here would block the default stream");
  return make(stream, {contexts.back()});
}
CUresult cuStreamDestroy(CUstream stream) {
  const Call call(__func__);
  insist(outside_capture(stream).waiting.empty(), "nobody has waited for a stream's work");
  return destroy(stream);
}
CUresult cuStreamSynchronize(CUstream stream) {
  const Call call(__func__);
  return outside_capture(stream).run_until(stream_at(stream).end()), CUDA_SUCCESS;
}
CUresult cuEventCreate(CUevent* event, unsigned flags) {
  const Call call(__func__);
  return make(event, {(flags & CU_EVENT_DISABLE_TIMING) == 0});
}
CUresult cuEventDestroy(CUevent event) {
  const Call call(__func__);
  return destroy(event);
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  const Call call(__func__);
  living(event).stream = &outside_capture(stream);
  return event->position = event->stream->end(), CUDA_SUCCESS;
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  const Call call(__func__);
  outside_capture(stream).waiting.emplace_back(
      [mark = living(event)] { mark.stream->run_until(mark.position); });
  return CUDA_SUCCESS;
}
/// Each piece of work takes a microsecond.
CUresult first_elapsed_time(float* milliseconds, CUevent start,
                            CUevent end) asm("cuEventElapsedTime");
CUresult first_elapsed_time(float* milliseconds, CUevent start, CUevent end) {
  const Call call(__func__);
  insist(living(start).is_timed && living(end).is_timed && end->position <= end->stream->done,
         "an event has no time");
  return *milliseconds = 1e-3F * static_cast<float>(end->position - start->position), CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  const Call call(__func__);
  return make(&outside_capture(&living(stream)).capture, {});
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const Call call(__func__);
  *graph = &living(std::exchange(stream_at(stream).capture, nullptr));
  if (!call.is_refused()) return CUDA_SUCCESS;
  return destroy(std::exchange(*graph, nullptr)), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* replay, CUgraph graph,
                                     unsigned long long /*flags*/) {
  const Call call(__func__);
  return make(replay, {living(graph)});
}
CUresult cuGraphLaunch(CUgraphExec replay, CUstream stream) {
  const Call call(__func__);
  std::ranges::copy(living(replay).work, std::back_inserter(outside_capture(stream).waiting));
  return CUDA_SUCCESS;
}
CUresult cuGraphDestroy(CUgraph graph) {
  const Call call(__func__);
  return destroy(graph);
}
CUresult cuGraphExecDestroy(CUgraphExec replay) {
  const Call call(__func__);
  return destroy(replay);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
