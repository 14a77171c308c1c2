// Prints the machine's f32 operations per second, then the bytes per second that it reads from
// memory, on the number of threads given as the only argument. Build with -march=native.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr std::size_t kVectorBytes = 64;
#elif defined(__AVX__)
constexpr std::size_t kVectorBytes = 32;
#else
constexpr std::size_t kVectorBytes = 16;
#endif
using Vector = float __attribute__((vector_size(kVectorBytes)));

// Enough independent sums to hide a multiply-add's latency, and few enough for 16 registers.
constexpr std::size_t kChains = 12;
constexpr std::size_t kMultiplyAddSteps = 10'000'000;
// Well beyond the last-level cache.
constexpr std::size_t kMemoryBytes = std::size_t{1} << 30;
constexpr int kTrials = 8;

// Runs `sum = step(sum, index, chain)` on independent sums that stay in registers.
void accumulate(std::size_t steps, auto step) {
  // Volatile, so that the compiler can neither merge the chains nor drop their results.
  volatile Vector opaque{};
  std::array<Vector, kChains> sums;
#pragma GCC unroll kChains
  for (Vector& sum : sums) sum = opaque;
  for (std::size_t index = 0; index < steps; ++index) {
#pragma GCC unroll kChains
    for (std::size_t chain = 0; chain < kChains; ++chain) {
      sums[chain] = step(sums[chain], index, chain);
    }
  }
#pragma GCC unroll kChains
  for (const Vector& sum : sums) opaque = sum;
}

// Noise only ever slows a trial down, so the fastest one is the limit.
double fastest_seconds(std::size_t threads, auto work) {
  std::array<double, kTrials> trials{};
  for (double& seconds : trials) {
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> workers;
      workers.reserve(threads);
      for (std::size_t thread = 0; thread < threads; ++thread) workers.emplace_back(work, thread);
    }
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  return std::ranges::min(trials);
}

double operations_per_second(std::size_t threads) {
  const double seconds = fastest_seconds(threads, [](std::size_t) {
    accumulate(kMultiplyAddSteps, [](Vector sum, auto...) { return sum * 0.5F + 1.0F; });
  });
  const std::size_t lanes = kVectorBytes / sizeof(float);
  return static_cast<double>(2 * lanes * kChains * kMultiplyAddSteps * threads) / seconds;
}

double bytes_per_second(std::size_t threads) {
  const std::size_t steps = kMemoryBytes / kVectorBytes / kChains / threads;
  const std::vector<Vector> memory(steps * kChains * threads, Vector{} + 1.0F);
  const double seconds = fastest_seconds(threads, [&](std::size_t thread) {
    const Vector* share = &memory[thread * steps * kChains];
    // A stream per chain keeps more reads in flight than one sequential stream does.
    accumulate(steps, [=](Vector sum, std::size_t index, std::size_t chain) {
      return sum + share[chain * steps + index];
    });
  });
  return static_cast<double>(memory.size() * kVectorBytes) / seconds;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: limits THREADS\n", stderr);
    return 2;
  }
  const std::size_t threads = std::stoul(argv[1]);
  std::printf("%g %g\n", operations_per_second(threads), bytes_per_second(threads));
}
