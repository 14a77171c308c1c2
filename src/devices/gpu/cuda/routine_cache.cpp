#include "devices/gpu/cuda/routine_cache.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/tensor_access.hpp"

namespace ferrule::gpu::cuda {
namespace {

// These four are chosen, not measured.
/// A heuristic's first choice is seldom far from the best, so the best is among its first few.
constexpr size_t kTimedCandidates = 8;
/// In a graph, since one launch takes the host longer than a small layer takes the device.
constexpr int kTimedRuns = 4;
/// cuDNN compiles attention for each shape, in about a second. A model that meets ever new lengths
/// stops paying that, and uses our kernel for them.
constexpr int kAttentionShapesPerModel = 8;
/// Plans keep the routines that they use, so the cache can start afresh.
constexpr size_t kMostProblems = 4096;

int64_t bytes_spanned_by(const Problem::Array& array) {
  return array.view.reach().size() * element_size(array.type);
}

/// Runs a problem's candidates on zeros. So one that fails is dropped now, and not in an inference.
class Trial {
 public:
  Trial(const Context& context, const Stream& stream, const Problem& problem,
        std::span<const Routine> candidates)
      : stream_(stream),
        result_(context.allocate(bytes_spanned_by(problem.result))),
        scratch_(context.allocate(
            std::ranges::max(candidates, {}, &Routine::scratch_bytes).scratch_bytes)) {
    int64_t bytes = bytes_spanned_by(problem.result);
    for (const Problem::Array& input : problem.inputs) {
      bytes = std::max(bytes, bytes_spanned_by(input));
    }
    zeros_ = context.allocate(bytes);
    check(api().cuMemsetD8Async(as_address(zeros_.get()), 0, bytes, stream.handle()),
          "clear memory");
    pointers_.assign(problem.inputs.size() + problem.ending.has_bias + problem.ending.has_residual,
                     zeros_.get());
    pointers_.insert(pointers_.end(), {result_.get(), scratch_.get()});
  }

  /// Nothing if it fails, or cannot be captured.
  std::optional<std::chrono::nanoseconds> time(const Routine& routine) const {
    const auto issue = [&] {
      static_cast<const Command&>(*routine.kernel).issue(stream_.handle(), {}, pointers_);
    };
    try {
      issue();
    } catch (const Error&) {
      stream_.wait();
      return std::nullopt;
    }
    const Replay runs = stream_.capture([&] {
      for (int run = 0; run < kTimedRuns; ++run) issue();
    });
    if (runs) stream_.replay(runs);  // a first launch also uploads the graph
    const Event start = stream_.mark();
    if (runs) stream_.replay(runs);
    const Event end = stream_.mark();
    stream_.wait();
    return runs ? std::optional(time_between(start, end)) : std::nullopt;
  }

 private:
  const Stream& stream_;
  std::shared_ptr<std::byte> zeros_, result_, scratch_;
  std::vector<DevicePointer> pointers_;
};

}  // namespace

class RoutineCache::ModelsLibrary final : public Library {
 public:
  explicit ModelsLibrary(RoutineCache& cache) : cache_(cache) {}

  std::string describe() const override { return cache_.description_; }

  std::optional<Routine> solve(const Problem& problem) override {
    const Current current(cache_.context_.handle());  // which throws where the lock may be held
    const std::lock_guard lock(cache_.context_.issuing());
    auto& chosen = cache_.chosen_;
    if (const auto found = chosen.find(problem); found != chosen.end()) return found->second;
    if (problem.is<Problem::Attention>()) {
      if (attention_shapes_ == kAttentionShapesPerModel) return std::nullopt;
      ++attention_shapes_;
    }
    if (chosen.size() == kMostProblems) chosen.clear();
    return chosen.emplace(problem, cache_.choose(problem)).first->second;
  }

 private:
  RoutineCache& cache_;
  int attention_shapes_ = 0;
};

RoutineCache::RoutineCache(Context& context) : context_(context), trials_(context.handle()) {
  const Current current(context.handle());
  const auto load = [&](auto open, std::string_view uses) -> std::unique_ptr<Solver> {
    try {
      std::unique_ptr<Solver> solver = open();
      description_ += fmt::format(" {} is asked for {}.", solver->describe(), uses);
      return solver;
    } catch (const Error& error) {
      description_ += fmt::format(" No library is asked for {}: {}.", uses, error.what());
      return nullptr;
    }
  };
  description_ = "The driver is CUDA.";
  cublas_ = load(open_cublas, "products");
  cudnn_ = load(open_cudnn, "convolutions and attention");
}

std::shared_ptr<Library> RoutineCache::open() { return std::make_shared<ModelsLibrary>(*this); }

std::optional<Routine> RoutineCache::choose(const Problem& problem) {
  Solver* solver = problem.is<Problem::Product>() ? cublas_.get() : cudnn_.get();
  if (solver == nullptr) return std::nullopt;
  // A race has a winner by chance, and results in f32 should be the same in every process.
  const bool is_race = problem.inputs[0].type == element::f16 && !problem.is<Problem::Attention>();
  std::vector<Routine> candidates;
  try {
    candidates = solver->propose(problem, is_race ? kTimedCandidates : 1);
  } catch (const Error&) {
    return std::nullopt;
  }
  if (candidates.empty()) return std::nullopt;

  const Trial trial(context_, trials_, problem, candidates);
  std::optional<Routine> best;
  auto least = std::chrono::nanoseconds::max();
  for (const Routine& candidate : candidates) {
    if (const auto time = trial.time(candidate); time && *time < least) {
      least = *time;
      best = candidate;
    }
  }
  return best;
}

}  // namespace ferrule::gpu::cuda
