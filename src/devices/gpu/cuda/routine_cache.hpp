#pragma once

#include <map>

#include "devices/gpu/cuda/context.hpp"
#include "devices/gpu/cuda/solver.hpp"

namespace ferrule::gpu::cuda {

/// NVIDIA's libraries on one card, and the routine that has been chosen for each problem. It is
/// used from many threads, and lasts as long as the process.
class RoutineCache {
 public:
  /// Loads the libraries that are there.
  explicit RoutineCache(Context& context);

  std::shared_ptr<Library> open();

 private:
  class ModelsLibrary;

  std::optional<Routine> choose(const Problem& problem);

  Context& context_;
  Stream trials_;
  std::string description_;
  std::unique_ptr<Solver> cublas_;
  std::unique_ptr<Solver> cudnn_;
  std::map<Problem, std::optional<Routine>> chosen_;  // under the context's `issuing` lock
};

}  // namespace ferrule::gpu::cuda
