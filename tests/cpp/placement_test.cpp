// The hints, and the keys that concern threads, on machines that are only described.
#include "devices/cpu/placement.hpp"

#include <gmock/gmock.h>
#include <hwloc.h>
#include <unistd.h>

#include <fstream>

#include "ops/formula.hpp"

namespace ferrule::testing {
namespace {

using hint::SchedulingCoreType;
using Seats = ThreadPool::Seats;
using Seating = std::pair<int64_t, int64_t>;  // streams, and threads in all

const PropertyEntry kThroughput = hint::performance_mode(hint::PerformanceMode::THROUGHPUT);

Machine described(const char* synthetic, void (*adjust)(hwloc_topology_t) = nullptr) {
  hwloc_topology_t topology = nullptr;
  hwloc_topology_init(&topology);
  hwloc_topology_set_synthetic(topology, synthetic);
  hwloc_topology_load(topology);
  if (adjust != nullptr) adjust(topology);
  Machine machine = Machine::of(topology);
  hwloc_topology_destroy(topology);
  return machine;
}

Machine desktop() { return described("pack:1 l3:1(size=32MiB) l2:8(size=1MiB) core:1 pu:2"); }
Machine server() { return described("pack:2 numa:1 l3:8(size=32MiB) l2:8(size=1MiB) core:1 pu:2"); }

// Six fast cores with two threads each, CPUs 0 to 11, and eight frugal ones with one.
Machine laptop() {
  return described("pack:1 l3:1(size=24MiB) l2:14(size=1280KiB) core:1 pu:2",
                   [](hwloc_topology_t topology) {
                     hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
                     hwloc_bitmap_list_sscanf(cpus, "0-11,12,14,16,18,20,22,24,26");
                     hwloc_topology_restrict(topology, cpus, 0);
                     const auto name_kind = [&](const char* list, int rank, std::string name) {
                       std::string key = "CoreType";
                       hwloc_info_s info{key.data(), name.data()};
                       hwloc_bitmap_list_sscanf(cpus, list);
                       hwloc_cpukinds_register(topology, cpus, rank, 1, &info, 0);
                     };
                     name_kind("12-26", 0, "IntelAtom");
                     name_kind("0-11", 1, "IntelCore");
                     hwloc_bitmap_free(cpus);
                   });
}

// A stack of dense layers. Their weights take no memory here: each repeats one element.
ModelCost dense_layers(int layers, const Dimension& rows, int64_t width) {
  Graph graph;
  Value x = graph.add_input({"x", element::f32, {rows, width}});
  for (int layer = 0; layer < layers; ++layer) {
    x = apply(ops::kRelu, matmul(x, expand(scalar_like(x, 1), integers(graph, {width, width}))));
  }
  return ModelCost::of(graph);
}

ModelCost tiny() { return dense_layers(2, 1, 32); }
// Some 5 GFLOP on 9 MB of weights, like a small vision model.
ModelCost compute_bound() { return dense_layers(16, 1024, 384); }
// One row through 1.6 GB of weights, like a token of a language model.
ModelCost memory_bound() { return dense_layers(24, 1, 4096); }

struct Placed {
  Settings settings{"CPU"};
  std::vector<Seats> streams;

  Placed(const Machine& machine, const ModelCost& cost, const AnyMap& config = {}) {
    for (const auto& entry : config) settings.give(entry, "test");
    streams = cpu::place_streams(machine, cost, 16, settings);
  }

  /// From the seats, having checked that the properties say the same.
  Seating layout() const {
    Seating seated{std::ssize(streams), 0};
    for (const Seats& seats : streams) seated.second += std::ssize(seats);
    EXPECT_EQ(seated, Seating(settings.get(num_streams), settings.get(inference_num_threads)));
    return seated;
  }
};

TEST(Hints, OnEightCoresWithHyperThreading) {
  EXPECT_EQ(Placed(desktop(), tiny()).layout(), Seating(1, 1));
  EXPECT_EQ(Placed(desktop(), compute_bound()).layout(), Seating(1, 8));
  EXPECT_EQ(Placed(desktop(), memory_bound()).layout(), Seating(1, 8));
  EXPECT_EQ(Placed(desktop(), tiny(), {kThroughput}).layout(), Seating(8, 16));
  EXPECT_EQ(Placed(desktop(), compute_bound(), {kThroughput}).layout(), Seating(8, 16));
  EXPECT_EQ(Placed(desktop(), memory_bound(), {kThroughput}).layout(), Seating(2, 16));
}

TEST(Hints, OnAHybridLaptop) {
  EXPECT_EQ(Placed(laptop(), tiny()).layout(), Seating(1, 1));
  EXPECT_EQ(Placed(laptop(), compute_bound()).layout(), Seating(1, 6));
  EXPECT_EQ(Placed(laptop(), memory_bound()).layout(), Seating(1, 6));
  EXPECT_EQ(Placed(laptop(), tiny(), {kThroughput}).layout(), Seating(14, 20));
  EXPECT_EQ(Placed(laptop(), compute_bound(), {kThroughput}).layout(), Seating(14, 20));
  EXPECT_EQ(Placed(laptop(), memory_bound(), {kThroughput}).layout(), Seating(7, 20));
}

TEST(Hints, OnTwoSocketsOf64Cores) {
  EXPECT_EQ(Placed(server(), tiny()).layout(), Seating(1, 1));
  EXPECT_EQ(Placed(server(), compute_bound()).layout(), Seating(1, 64));
  EXPECT_EQ(Placed(server(), memory_bound()).layout(), Seating(1, 64));
  EXPECT_EQ(Placed(server(), tiny(), {kThroughput}).layout(), Seating(128, 128));
  EXPECT_EQ(Placed(server(), compute_bound(), {kThroughput}).layout(), Seating(128, 128));
  EXPECT_EQ(Placed(server(), memory_bound(), {kThroughput}).layout(), Seating(2, 128));
}

TEST(Hints, SayWhy) {
  using ::testing::HasSubstr;
  EXPECT_THAT(Placed(desktop(), tiny()).settings.explain(), HasSubstr("too small to split"));
  EXPECT_THAT(Placed(desktop(), memory_bound(), {kThroughput}).settings.explain(),
              HasSubstr("1.61 GB of weights. More streams would each pull those weights"));
}

TEST(Hints, KeepThreadsForATinyModelThatMayGetLargeInputs) {
  EXPECT_EQ(Placed(desktop(), dense_layers(2, Dimension(), 32)).layout(), Seating(1, 8));
}

TEST(Hints, UseFewerStreamsWhenActivationsOverflowTheCache) {
  EXPECT_LT(Placed(desktop(), dense_layers(8, 40000, 16), {kThroughput}).layout().first, 8);
}

TEST(Placement, ExplicitNumbersBeatTheHint) {
  const auto layout = [](const AnyMap& config) {
    return Placed(desktop(), compute_bound(), config).layout();
  };
  EXPECT_EQ(layout({kThroughput, num_streams(3)}), Seating(3, 16));
  EXPECT_EQ(layout({kThroughput, inference_num_threads(4)}), Seating(4, 4));
  EXPECT_EQ(layout({kThroughput, hint::num_requests(2)}), Seating(2, 16));
  EXPECT_EQ(layout({num_streams(4)}), Seating(4, 8));
  EXPECT_EQ(layout({num_streams(12)}), Seating(12, 16));
  EXPECT_EQ(layout({num_streams(streams::AUTO)}), Seating(8, 16));
  EXPECT_EQ(layout({inference_num_threads(11)}), Seating(1, 11));
  EXPECT_EQ(layout({inference_num_threads(99)}), Seating(1, 16));
  EXPECT_EQ(layout({num_streams(4), inference_num_threads(2)}), Seating(2, 2));
  EXPECT_EQ(Placed(desktop(), tiny(), {inference_num_threads(3)}).layout(), Seating(1, 3));
  EXPECT_EQ(Placed(server(), compute_bound(), {inference_num_threads(100)}).layout(),
            Seating(1, 100));
}

TEST(Placement, NumaGivesEachNodeAStream) {
  const Placed placed(server(), compute_bound(), {num_streams(streams::NUMA)});
  ASSERT_EQ(placed.layout(), Seating(2, 128));
  EXPECT_EQ(placed.streams[0].back(), (CpuList{126, 127}));
  EXPECT_EQ(placed.streams[1].front(), (CpuList{128, 129}));
}

TEST(Placement, HyperThreadingSeatsBothThreadsOfACoreInOneStream) {
  const Placed with(desktop(), compute_bound(),
                    {num_streams(8), hint::enable_hyper_threading(true)});
  EXPECT_EQ(with.streams[1], (Seats{{2}, {3}}));
  const Placed without(desktop(), compute_bound(),
                       {kThroughput, hint::enable_hyper_threading(false)});
  EXPECT_EQ(without.streams[1], (Seats{{2, 3}}));
}

TEST(Placement, CoreTypeConfinesEvenFreeThreads) {
  const auto seats = [](SchedulingCoreType type) {
    return Placed(laptop(), compute_bound(),
                  {hint::scheduling_core_type(type), hint::enable_cpu_pinning(false)})
        .streams.at(0);
  };
  EXPECT_EQ(seats(SchedulingCoreType::ECORE_ONLY), Seats(8, {12, 14, 16, 18, 20, 22, 24, 26}));
  EXPECT_EQ(seats(SchedulingCoreType::PCORE_ONLY),
            Seats(6, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
  const Placed absent(desktop(), compute_bound(),
                      {hint::scheduling_core_type(SchedulingCoreType::ECORE_ONLY)});
  EXPECT_EQ(absent.settings.get(hint::scheduling_core_type), SchedulingCoreType::ANY_CORE);
}

TEST(Placement, PinsThreadsThatLeaveCoresOverOnlyWhenAsked) {
  EXPECT_EQ(Placed(desktop(), compute_bound(), {inference_num_threads(2)}).streams[0][1].size(),
            16);
  const Placed pinned(desktop(), compute_bound(),
                      {inference_num_threads(2), hint::enable_cpu_pinning(true)});
  EXPECT_EQ(pinned.streams[0], (Seats{{0, 1}, {2, 3}}));
}

class SystemFiles : public ::testing::Test {
 protected:
  void write(const std::string& file, const std::string& text) {
    std::filesystem::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  }
  void TearDown() override { std::filesystem::remove_all(root); }

  const std::filesystem::path root =
      ::testing::TempDir() + fmt::format("ferrule-cgroups-{}", getpid());
};

using Quota = SystemFiles;

TEST_F(Quota, OfOneCpuGivesOneThreadUnderEitherHint) {
  write("proc/self/cgroup", "0::/pod/app\n");
  write("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/pod/cpu.max", "100000 100000\n");
  write("sys/fs/cgroup/cpu.max", "400000 100000\n");
  Machine machine = server();
  machine.quota = read_cpu_quota(root);
  EXPECT_EQ(Placed(machine, compute_bound()).layout(), Seating(1, 1));
  EXPECT_EQ(Placed(machine, compute_bound(), {kThroughput}).layout(), Seating(1, 1));
}

TEST_F(Quota, IsReadFromVersionOneWhereTheMountIsTheGroup) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(read_cpu_quota(root), std::nullopt);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "250000\n");
  EXPECT_EQ(read_cpu_quota(root), 2.5);
}

TEST_F(Quota, OfMemoryIsTheTightestOfEitherVersion) {
  write("proc/self/cgroup", "0::/pod/job\n");
  write("sys/fs/cgroup/pod/job/memory.max", "max\n");
  EXPECT_EQ(read_memory_limit(root), std::nullopt);
  write("sys/fs/cgroup/pod/memory.max", "536870912\n");
  write("sys/fs/cgroup/memory.max", "1073741824\n");
  EXPECT_EQ(read_memory_limit(root), 512 << 20);
  write("proc/self/cgroup", "4:cpu:/a\n3:memory:/docker/abc\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "268435456\n");
  EXPECT_EQ(read_memory_limit(root), 256 << 20);
}

using CoreFacts = std::vector<std::tuple<CpuList, int, int, int, bool>>;

CoreFacts facts_of(const Machine& machine) {
  CoreFacts cores;
  for (const Machine::Core& core : machine.cores)
    cores.emplace_back(core.cpus, core.package, core.numa_node, core.level3, core.is_efficient);
  std::ranges::sort(cores);
  return cores;
}

TEST_F(SystemFiles, SayOfThisMachineWhatHwlocDoes) {
  hwloc_topology_t topology = nullptr;
  hwloc_topology_init(&topology);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  hwloc_topology_load(topology);
  const Machine expected = Machine::of(topology), machine = Machine::read();
  hwloc_topology_destroy(topology);
  EXPECT_EQ(machine.name, expected.name);
  EXPECT_EQ(machine.cores.size(), expected.cores.size());
  EXPECT_EQ(machine.cpu_count(), expected.cpu_count());
  EXPECT_EQ(machine.level2_bytes, expected.level2_bytes);
  EXPECT_EQ(machine.level3_bytes, expected.level3_bytes);
}

TEST_F(SystemFiles, GiveSocketsCachesAndHardwareThreads) {
  write("proc/cpuinfo", "processor\t: 0\nmodel name\t: Two Sockets\nflags\t: fpu\n");
  write("sys/devices/system/cpu/online", "0-7\n");
  write("sys/devices/system/node/online", "0-1\n");
  for (int cpu = 0; cpu < 8; ++cpu) {
    const int core = cpu % 4, socket = core / 2;
    const char* neighbours = socket == 0 ? "0-1,4-5\n" : "2-3,6-7\n";
    const std::string folder = fmt::format("sys/devices/system/cpu/cpu{}/", cpu);
    write(fmt::format("sys/devices/system/node/node{}/cpulist", socket), neighbours);
    write(folder + "topology/thread_siblings_list", fmt::format("{},{}\n", core, core + 4));
    write(folder + "topology/core_siblings_list", neighbours);
    write(folder + "cache/index2/level", "2\n");
    write(folder + "cache/index2/size", "1024K\n");
    write(folder + "cache/index3/level", "3\n");
    write(folder + "cache/index3/size", "32768K\n");
    write(folder + "cache/index3/shared_cpu_list", neighbours);
  }
  const Machine machine = Machine::read(root);
  EXPECT_EQ(machine.name, "Two Sockets");
  EXPECT_EQ(facts_of(machine), (CoreFacts{{{0, 4}, 0, 0, 0, false},
                                          {{1, 5}, 0, 0, 0, false},
                                          {{2, 6}, 1, 1, 1, false},
                                          {{3, 7}, 1, 1, 1, false}}));
  EXPECT_EQ(machine.level2_bytes, 1 << 20);
  EXPECT_EQ(machine.level3_bytes, 64 << 20);
}

TEST_F(SystemFiles, TellTheFrugalCores) {
  write("sys/devices/system/cpu/online", "0-2\n");
  write("sys/devices/cpu_atom/cpus", "1\n");
  write("sys/devices/system/cpu/cpu0/cpu_capacity", "1024\n");
  write("sys/devices/system/cpu/cpu1/cpu_capacity", "400\n");
  write("sys/devices/system/cpu/cpu2/cpu_capacity", "997\n");
  EXPECT_EQ(facts_of(Machine::read(root)),
            (CoreFacts{{{0}, 0, 0, 0, false}, {{1}, 0, 0, 0, true}, {{2}, 0, 0, 0, false}}));
  std::filesystem::remove_all(root / "sys/devices/cpu_atom");
  write("sys/devices/system/cpu/cpu1/cpu_capacity", "997\n");
  EXPECT_TRUE(std::ranges::none_of(Machine::read(root).cores, &Machine::Core::is_efficient));
}

TEST_F(SystemFiles, GiveWayToAMachineThatTheEnvironmentDescribes) {
  setenv("HWLOC_SYNTHETIC", "pack:2 l3:1(size=8MiB) core:3 pu:2", 1);
  const Machine machine = Machine::detect();
  unsetenv("HWLOC_SYNTHETIC");
  EXPECT_FALSE(machine.is_real);
  EXPECT_EQ(machine.cpu_count(), 12);
  EXPECT_EQ(machine.level3_bytes, 16 << 20);
}

TEST_F(SystemFiles, MayBeMissing) {
  const Machine machine = Machine::read(root);
  EXPECT_EQ(machine.cores.size(), allowed_cpus().size());
  EXPECT_EQ(machine.level2_bytes, 256 << 10);
}

}  // namespace
}  // namespace ferrule::testing
