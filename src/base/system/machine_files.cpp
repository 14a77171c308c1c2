// What Linux says of the machine. hwloc reads these files too, but forty of them for each CPU, and
// first loads its plug-ins with libxml2, X11 and OpenCL: longer than a small model takes to start.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <map>
#include <ranges>
#include <set>

#include "base/error.hpp"
#include "base/system/machine.hpp"

namespace ferrule {
namespace {

/// Its first page, or nothing if it cannot be read.
std::string read_start(const std::string& path) {
  std::array<char, 4096> page;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const ssize_t size = read(file, page.data(), page.size());
  close(file);
  return {page.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

/// Zero if it does not start with one.
int64_t read_number(const std::string& path) {
  return std::strtoll(read_start(path).c_str(), nullptr, 10);
}

/// From such text as "0-3,8".
CpuList read_list(const std::string& path) {
  std::string text = read_start(path);
  CpuList numbers;
  for (char* next = text.data(); std::isdigit(*next) != 0; next += *next == ',' ? 1 : 0) {
    const int64_t first = std::strtoll(next, &next, 10);
    const int64_t last = *next == '-' ? std::strtoll(next + 1, &next, 10) : first;
    for (int64_t number = first; number <= last; ++number) numbers.push_back(int(number));
  }
  return numbers;
}

std::string read_cpu_name(const std::string& root) {
  const std::string text = read_start(root + "/proc/cpuinfo");
  const size_t colon = text.find(": ", text.find("model name"));
  if (colon == std::string::npos) return "CPU";
  return text.substr(colon + 2, text.find('\n', colon) - colon - 2);
}

class CpuFiles {
 public:
  explicit CpuFiles(const std::string& root) : devices_(root + "/sys/devices") {
    online_ = read_list(devices_ + "/system/cpu/online");
    if (online_.empty()) online_ = allowed_cpus();  // some sandboxes show no files
  }

  std::string path(int cpu, std::string_view file) const {
    return fmt::format("{}/system/cpu/cpu{}/{}", devices_, cpu, file);
  }

  /// The sets that each CPU's file of this name lists. A CPU without the file is alone.
  std::vector<CpuList> groups(std::string_view file) const {
    std::vector<CpuList> groups;
    std::set<int> seen;
    for (const int cpu : online_) {
      if (seen.contains(cpu)) continue;
      const CpuList listed = read_list(path(cpu, file));
      groups.push_back(listed.empty() ? CpuList{cpu} : listed);
      seen.insert(listed.begin(), listed.end());
    }
    return groups;
  }

  /// By CPU, the number of its set among those.
  std::map<int, int> group_numbers(std::string_view file) const {
    std::map<int, int> numbers;
    if (access(path(online_.front(), file).c_str(), R_OK) != 0) return numbers;
    int number = 0;
    for (const CpuList& group : groups(file)) {
      for (const int cpu : group) numbers[cpu] = number;
      ++number;
    }
    return numbers;
  }

  std::map<int, int> numa_nodes() const {
    std::map<int, int> nodes;
    for (const int node : read_list(devices_ + "/system/node/online")) {
      for (const int cpu : read_list(fmt::format("{}/system/node/node{}/cpulist", devices_, node)))
        nodes.emplace(cpu, node);
    }
    return nodes;
  }

  /// Intel names its kinds of core. On Arm they differ in capacity.
  CpuList efficient_cpus() const {
#if defined(__x86_64__)
    return read_list(devices_ + "/cpu_atom/cpus");
#else
    // Linux gives the fastest 1024. Cores of one kind whose clocks differ come close to that.
    constexpr int64_t least_of_the_fast = 768;
    CpuList cpus = online_;
    erase_if(cpus, [&](int cpu) {
      const int64_t capacity = read_number(path(cpu, "cpu_capacity"));
      return capacity == 0 || capacity >= least_of_the_fast;
    });
    return cpus;
#endif
  }

  /// The folder of the CPU's cache at this level, within its own. The first two are level 1's.
  std::string cache_folder(int cpu, int level) const {
    for (int index = level; index > 0; --index) {
      const std::string folder = fmt::format("cache/index{}/", index);
      if (read_number(path(cpu, folder + "level")) == level) return folder;
    }
    return "cache/none/";
  }

  int64_t cache_bytes(int cpu, const std::string& folder) const {
    return read_number(path(cpu, folder + "size")) << 10;
  }

 private:
  std::string devices_;
  CpuList online_;
};

// "max" in v2 and -1 in v1 mean no quota.
std::optional<double> quota_of_group(const std::string& group, bool is_version_2) {
  const std::string text = read_start(group + (is_version_2 ? "/cpu.max" : "/cpu.cfs_quota_us"));
  char* rest = nullptr;
  const int64_t time = std::strtoll(text.c_str(), &rest, 10);
  if (time <= 0) return std::nullopt;
  const int64_t period =
      is_version_2 ? std::strtoll(rest, nullptr, 10) : read_number(group + "/cpu.cfs_period_us");
  return period > 0 ? std::optional(double(time) / double(period)) : std::nullopt;
}

std::optional<int64_t> memory_limit_of_group(const std::string& group, bool is_version_2) {
  const int64_t bytes =
      read_number(group + (is_version_2 ? "/memory.max" : "/memory.limit_in_bytes"));
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

template <class Limit>
std::optional<Limit> tightest_of_groups(const std::string& root, const std::string& controller,
                                        std::optional<Limit> limit_of(const std::string&, bool)) {
  std::optional<Limit> tightest;
  const std::string lines = read_start(root + "/proc/self/cgroup");
  // Each line is "number:controllers:path", with no controllers in v2.
  for (const auto range : std::views::split(lines, '\n')) {
    const std::string line(range.begin(), range.end());
    const size_t first = line.find(':'), second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 &&
        ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    const std::string mount = root + "/sys/fs/cgroup" + (is_version_2 ? "" : "/" + controller);
    // Every ancestor limits the group. In a container the mount itself is often the group.
    for (std::string group = line.substr(second + 1);; group.resize(group.rfind('/'))) {
      if (group == "/") continue;
      if (const std::optional<Limit> limit = limit_of(mount + group, is_version_2))
        tightest = std::min(*limit, tightest.value_or(*limit));
      if (!group.starts_with('/')) break;
    }
  }
  return tightest;
}

}  // namespace

Machine Machine::read(const std::string& root) {
  const CpuFiles files(root);
  Machine machine{.name = read_cpu_name(root), .is_real = true};
  for (CpuList& cpus : files.groups("topology/thread_siblings_list"))
    machine.cores.push_back({std::move(cpus)});

  const std::string level3 = files.cache_folder(machine.cores.front().cpus.front(), 3);
  std::map<int, int> packages = files.group_numbers("topology/core_siblings_list");
  std::map<int, int> level3s = files.group_numbers(level3 + "shared_cpu_list");
  std::map<int, int> numa_nodes = files.numa_nodes();
  const CpuList efficient = files.efficient_cpus();
  std::set<int> counted;
  for (Core& core : machine.cores) {
    const int cpu = core.cpus.front();
    core.package = packages[cpu];
    core.numa_node = numa_nodes[cpu];
    core.level3 = level3s[cpu];
    core.is_efficient = std::ranges::binary_search(efficient, cpu);
    if (counted.insert(core.level3).second) machine.level3_bytes += files.cache_bytes(cpu, level3);
  }
  // Where there are three kinds, the fastest comes last.
  const auto fast = std::ranges::find(machine.cores.rbegin(), machine.cores.rend() - 1, false,
                                      &Core::is_efficient);
  const int cpu = fast->cpus.front();
  machine.level2_bytes =
      std::max(machine.level2_bytes, files.cache_bytes(cpu, files.cache_folder(cpu, 2)));
  return machine;
}

std::optional<double> read_cpu_quota(const std::string& root) {
  return tightest_of_groups(root, "cpu", quota_of_group);
}

std::optional<int64_t> read_memory_limit(const std::string& root) {
  return tightest_of_groups(root, "memory", memory_limit_of_group);
}

}  // namespace ferrule
