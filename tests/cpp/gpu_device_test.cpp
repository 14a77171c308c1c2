// The driver's failures, the kernel cache, and the hints on GPUs that are only described.
#include <unistd.h>

#include <bit>
#include <fstream>

#include "base/system/file_writing.hpp"
#include "devices/gpu/drivers.hpp"
#include "devices/gpu/hints.hpp"
#include "devices/gpu/kernel_cache.hpp"
#include "errors.hpp"
#include "gpu_target.hpp"

namespace ferrule::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

constexpr int64_t kMiB = 1 << 20, kGiB = 1 << 30;

// Adds 5 to the second of two numbers, through a pointer into the middle of their buffer.
void expect_usable(gpu::Driver& driver, bool through_binary = false) {
  auto kernel = driver.compile(
      "KERNEL(1, 1, 1) void run(POINTER(p), const int n) { *(GLOBAL int*)AT(p) += n; }");
  if (through_binary) kernel = driver.load(kernel->binary());
  std::array numbers{1, 2};
  const auto memory = driver.upload(std::as_bytes(std::span(numbers)));
  const auto queue = driver.create_queue(false);
  queue->launch({kernel, {1, 1, 1}, {1, 1, 1}, {5}}, std::array{memory.get() + sizeof(int)});
  queue->download(std::as_writable_bytes(std::span(numbers)), memory.get());
  queue->finish();
  EXPECT_EQ(numbers, (std::array{1, 7}));
}

TEST(GpuDriver, LoadsWhatItCompiled) { expect_usable(*test_driver(), /*through_binary=*/true); }

TEST(GpuDriver, AFailedBuildGivesItsLog) {
  EXPECT_ERROR(test_driver()->compile("KERNEL(1, 1, 1) void run() { nonsense = 1; }"), "nonsense");
  expect_usable(*test_driver());
}

TEST(GpuDriver, RefusesMoreMemoryThanItHas) {
  gpu::Driver& driver = *test_driver();
  const int64_t all = driver.limits().memory_bytes;
  EXPECT_ERROR(driver.allocate(all + 1), "out of memory");
  std::vector<std::shared_ptr<std::byte>> held;
  EXPECT_ERROR(while (held.size() <= 16) held.push_back(driver.allocate(all / 16)),
               "out of memory");
  held.clear();
  EXPECT_NE(driver.allocate(all / 16), nullptr);
  expect_usable(driver);
}

/// A binary is its source, and it counts what it is given.
class CountingDriver final : public gpu::Driver {
 public:
  gpu::Limits described{.compiler = "version 1"};
  int compiled = 0;
  int loaded = 0;
  bool refuses_binaries = false;

  const gpu::Limits& limits() const override { return described; }
  std::shared_ptr<std::byte> allocate(size_t /*bytes*/) override { return {}; }
  std::shared_ptr<std::byte> upload(std::span<const std::byte> /*bytes*/) override { return {}; }
  std::unique_ptr<gpu::Queue> create_queue(bool /*is_profiled*/) override { return {}; }

  std::shared_ptr<const gpu::Kernel> compile(std::string_view source) override {
    ++compiled;
    return std::make_shared<Bytes>(std::as_bytes(std::span(source)));
  }
  std::shared_ptr<const gpu::Kernel> load(std::span<const std::byte> binary) override {
    if (refuses_binaries) throw Error("refused");
    ++loaded;
    return std::make_shared<Bytes>(binary);
  }

 private:
  struct Bytes final : gpu::Kernel {
    explicit Bytes(std::span<const std::byte> given) : bytes(given.begin(), given.end()) {}
    std::vector<std::byte> binary() const override { return bytes; }
    std::vector<std::byte> bytes;
  };
};

TEST(GpuDrivers, ListACardOnceByItsUuid) {
  const auto card = [](const char* uuid) {
    const auto driver = std::make_shared<CountingDriver>();
    driver->described.uuid = uuid;
    return driver;
  };
  const gpu::Drivers first{card("a"), card("")}, second{card("b"), card("a"), card("")};
  gpu::Drivers all = first;
  gpu::add_new_cards(all, second);
  EXPECT_EQ(all, (gpu::Drivers{first[0], first[1], second[0], second[2]}));
}

class GpuKernelCache : public ::testing::Test {
 protected:
  void SetUp() override { prepare_folder(folder_.path()); }
  void TearDown() override { fs::remove_all(folder_.path()); }

  /// As a new process would.
  void get(const std::string& source) {
    EXPECT_TRUE(std::ranges::equal(gpu::KernelCache(driver_).get(source, folder_)->binary(),
                                   std::as_bytes(std::span(source))));
  }
  fs::path only_file() const { return fs::directory_iterator(folder_.path())->path(); }
  void replace_entry(const std::string& text) const {
    replace_file(only_file(), FileUse::cached,
                 [&](const ByteSink& sink) { sink(bytes_of_text(text)); });
  }
  std::string only_entry() const {
    std::ifstream file(only_file(), std::ios::binary);
    return {std::istreambuf_iterator(file), {}};
  }

  std::shared_ptr<CountingDriver> driver_ = std::make_shared<CountingDriver>();
  CacheFolder folder_{fs::temp_directory_path() / ("ferrule-kernels-" + std::to_string(getpid())),
                      0};
};

TEST_F(GpuKernelCache, CompilesOnceAndSavesWhatAnEarlierModelCompiled) {
  gpu::KernelCache cache(driver_);
  const auto kernel = cache.get("one", {});
  EXPECT_EQ(cache.get("one", folder_), kernel);
  get("one");
  EXPECT_EQ(driver_->compiled, 1);
  EXPECT_EQ(driver_->loaded, 1);
}

TEST_F(GpuKernelCache, NeverLoadsADamagedEntry) {
  get("one");
  const std::string whole = only_entry();
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] ^= 1;
    for (const std::string& damaged : {flipped, whole.substr(0, i), whole + whole[i]}) {
      replace_entry(damaged);
      get("one");
      ASSERT_EQ(only_entry(), whole);
    }
  }
  EXPECT_EQ(driver_->loaded, 0);
}

TEST_F(GpuKernelCache, NeverLoadsAnotherSourcesOrCompilersEntry) {
  get("one");
  const std::string foreign = only_entry();
  for (const auto& [source, compiler] : {std::pair("two", "version 1"), {"one", "version 2"}}) {
    fs::remove(only_file());
    driver_->described.compiler = compiler;
    get(source);
    replace_entry(foreign);
    get(source);
  }
  EXPECT_EQ(driver_->loaded, 0);
}

TEST_F(GpuKernelCache, CompilesWhatTheDriverWillNotLoad) {
  get("one");
  driver_->refuses_binaries = true;
  get("one");
  EXPECT_EQ(driver_->compiled, 2);
}

const PropertyEntry kThroughput = hint::performance_mode(hint::PerformanceMode::THROUGHPUT);
const PropertyEntry kPerformance = hint::execution_mode(hint::ExecutionMode::PERFORMANCE);

gpu::Limits large_card(int64_t memory_bytes = 24 * kGiB) {
  return {.has_f16 = true,
          .compute_units = 128,
          .warp_threads = 32,
          .local_bytes = 48 << 10,
          .cache_bytes = 64 * kMiB,
          .memory_bytes = memory_bytes};
}

gpu::Limits laptop_gpu() {
  return {.is_integrated = true,
          .compute_units = 96,
          .warp_threads = 16,
          .local_bytes = 64 << 10,
          .cache_bytes = 4 * kMiB,
          .memory_bytes = 8 * kGiB};
}

ModelCost layers(int count, ModelCost::Step each, double port_bytes) {
  return {.steps = std::vector(count, each), .port_bytes = port_bytes};
}
// Like ResNet-50, a large U-Net on a large picture, and a token of a language model.
ModelCost classifier() { return layers(54, {150e6, 1.6e6, 1.9e6}, 600e3); }
ModelCost segmenter() { return layers(20, {40e9, 250e6, 5e6}, 16e6); }
ModelCost decoder() { return layers(100, {32e6, 32e3, 64e6}, 200e3); }

struct Choice {
  Settings settings{"GPU"};
  int64_t queues;
  element::Type precision;

  Choice(const gpu::Limits& limits, const ModelCost& cost, const AnyMap& config = {},
         bool suits_f16 = true) {
    for (const auto& entry : config) settings.give(entry, "test");
    queues = gpu::choose_queues(limits, cost, settings);
    precision = gpu::choose_precision(limits, suits_f16, settings);
    EXPECT_EQ(settings.get(num_streams), queues);
    EXPECT_EQ(settings.get(hint::inference_precision), precision);
    EXPECT_TRUE(std::has_single_bit(static_cast<uint64_t>(batch())));
  }

  int64_t requests() const { return settings.get(optimal_number_of_infer_requests); }
  int64_t batch() const { return settings.get(optimal_batch_size); }
};

TEST(GpuHints, LatencyIsOneQueue) {
  for (const ModelCost& cost : {classifier(), segmenter(), ModelCost()}) {
    const Choice choice(large_card(), cost);
    EXPECT_EQ(choice.queues, 1);
    EXPECT_EQ(choice.requests(), 1);
  }
}

TEST(GpuHints, ThroughputAddsQueuesWhileTheDeviceWouldBeIdle) {
  EXPECT_EQ(Choice(large_card(), segmenter(), {kThroughput}).queues, 2);
  EXPECT_EQ(Choice(laptop_gpu(), classifier(), {kThroughput}).queues, 2);
  const Choice underfed(large_card(), layers(54, {12e6, 1e6, 0.2e6}, 600e3), {kThroughput});
  EXPECT_EQ(underfed.queues, 4);
  EXPECT_EQ(underfed.requests(), 8);
}

TEST(GpuHints, BatchesGrowWithWhatOneInferenceLeavesUnused) {
  EXPECT_EQ(Choice(large_card(), segmenter()).batch(), 1);
  EXPECT_GT(Choice(large_card(), classifier()).batch(), Choice(laptop_gpu(), classifier()).batch());
  EXPECT_GE(Choice(large_card(), decoder()).batch(), 32);
}

TEST(GpuHints, QueuesAndBatchesFitTheMemory) {
  const Choice cramped(large_card(2 * kGiB), segmenter(), {kThroughput});
  EXPECT_EQ(cramped.queues, 1);
  EXPECT_THAT(cramped.settings.explain(), HasSubstr("no room"));
  EXPECT_EQ(Choice(large_card(4 * kGiB), decoder()).batch(), 1);
}

TEST(GpuHints, SettingsBeatTheHint) {
  const auto choose = [](const AnyMap& config) {
    return Choice(large_card(), segmenter(), config);
  };
  EXPECT_EQ(choose({kThroughput, num_streams(7)}).queues, 7);
  EXPECT_EQ(choose({num_streams(streams::AUTO)}).queues, 2);
  EXPECT_EQ(choose({kThroughput, num_streams(streams::NUMA)}).queues, 1);
  EXPECT_EQ(choose({kThroughput, hint::num_requests(1)}).queues, 1);
  EXPECT_EQ(choose({kThroughput, hint::num_requests(3)}).requests(), 3);
  EXPECT_THAT(choose({num_streams(1000)}).settings.explain(), HasSubstr("at most 32 queues"));
}

TEST(GpuHints, HalfPrecisionNeedsPermissionHardwareAndLayers) {
  const PropertyEntry f16 = hint::inference_precision(element::f16);
  EXPECT_EQ(Choice(large_card(), classifier()).precision, element::f32);
  EXPECT_EQ(Choice(large_card(), classifier(), {kPerformance}).precision, element::f16);
  EXPECT_EQ(Choice(large_card(), classifier(), {f16}, false).precision, element::f32);
  const Choice lacking(laptop_gpu(), classifier(), {f16});
  EXPECT_EQ(lacking.precision, element::f32);
  EXPECT_THAT(lacking.settings.explain(), HasSubstr("this GPU has no f16"));
}

}  // namespace
}  // namespace ferrule::testing
