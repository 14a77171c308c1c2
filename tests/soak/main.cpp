// Has many threads use the public interface in every way at once. It fails on a wrong result, a
// call that does not end exactly once, a hang, memory that does not level, or a thread that is
// left.
//
//   ferrule_soak SECONDS [SEED]
//
// The seed fixes what each thread does, but not how they interleave.
#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <future>
#include <thread>

#include "exercises.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace ferrule::soak {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr int kThreads = 8;
constexpr int kRounds = 10;
// Far longer than any exercise, even under ThreadSanitizer on a busy machine.
constexpr std::chrono::seconds kHang{120};

// The plans of the lasting models take about this many calls to fill their caches.
constexpr int64_t kCallsToWarmUp = 100'000;

bool is_sanitized() { return __sanitizer_get_current_allocated_bytes != nullptr; }

double resident_mebibytes() {
  malloc_trim(0);
  double size = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1 << 20);
}

double heap_mebibytes() {
  const size_t bytes = is_sanitized() ? __sanitizer_get_current_allocated_bytes()
                                      : mallinfo2().uordblks + mallinfo2().hblkhd;
  return static_cast<double>(bytes) / (1 << 20);
}

bool has_engine_threads() {
  return std::ranges::any_of(std::filesystem::directory_iterator("/proc/self/task"),
                             [](const std::filesystem::path& task) {
                               std::string name;
                               std::ifstream(task / "comm") >> name;
                               return name.starts_with("ferrule-");
                             });
}

void run_round(Stable& stable, Counts& counts, Seconds duration, Dice& seeds) {
  const auto end = Clock::now() + duration;
  std::vector<std::future<void>> threads(kThreads);
  for (std::future<void>& thread : threads) {
    thread = std::async(std::launch::async, [&, dice = Dice(seeds.below(SIZE_MAX))]() mutable {
      while (Clock::now() < end) exercise(stable, counts, dice);
    });
  }
  for (std::future<void>& thread : threads) {
    if (thread.wait_until(end + kHang) != std::future_status::ready)
      report_fault("a thread", "it hangs");
    thread.get();
  }
  if (counts.started != counts.answered + counts.cancelled + counts.refused + counts.dropped)
    report_fault("the calls", "they have not all ended exactly once");
}

// A weight's packed form keeps a chunk of a megabyte or two, so the level itself wanders by a few.
void require_level(std::string_view what, const std::vector<double>& memory) {
  const double level = *std::max_element(memory.begin(), memory.begin() + kRounds / 2);
  const double end = *std::min_element(memory.end() - 2, memory.end());
  if (end > 1.1 * level + 4)
    report_fault(what, fmt::format("it has grown from {:.1f} to {:.1f} MiB", level, end));
}

void run_rounds(Seconds duration, uint64_t seed) {
  Stable stable;
  Counts counts;
  Dice seeds(seed);
  std::vector<double> heap, resident;
  fmt::print("{} threads, seed {}\n", kThreads, seed);
  fmt::print(
      " seconds      calls   answered  cancelled    refused    dropped   compiles   heap MiB   "
      "resident\n");
  for (const auto start = Clock::now(); heap.size() < kRounds;) {
    run_round(stable, counts, duration / kRounds, seeds);
    stable.dismiss_passers_by();
    fmt::print("{:8.1f} {:10} {:10} {:10} {:10} {:10} {:10} {:10.1f} {:10.1f}\n",
               Seconds(Clock::now() - start).count(), counts.started.load(), counts.answered.load(),
               counts.cancelled.load(), counts.refused.load(), counts.dropped.load(),
               counts.compiles.load(), heap.emplace_back(heap_mebibytes()),
               resident.emplace_back(resident_mebibytes()));
    std::fflush(stdout);
  }
  if (counts.started < 2 * kCallsToWarmUp) return fmt::print("Too short to judge the memory.\n");
  require_level("the heap", heap);
  // A sanitiser keeps a history of each thread that there has been.
  if (!is_sanitized()) require_level("resident memory", resident);
}

// One that has destroyed its own model from a callback ends a moment later.
void require_no_threads() {
  for (const auto deadline = Clock::now() + kHang; has_engine_threads();) {
    if (Clock::now() > deadline) report_fault("a thread", "it has outlived every model");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace
}  // namespace ferrule::soak

int main(int argc, char** argv) {
  using namespace ferrule::soak;
  const double seconds = argc > 1 ? std::strtod(argv[1], nullptr) : 0;
  if (argc > 3 || !(seconds > 0)) {
    fmt::print(stderr, "usage: ferrule_soak SECONDS [SEED]\n");
    return 2;
  }
  const uint64_t seed = argc > 2 ? std::strtoull(argv[2], nullptr, 10) : std::random_device()();
  run_rounds(Seconds(seconds), seed);
  require_no_threads();
}
