#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "bench/made_up_input.hpp"
#include "bench/options.hpp"
#include "ferrule/model.hpp"

namespace ferrule::cli {

/// The inputs of one inference.
struct InputSet {
  std::vector<Filling> inputs;
  int64_t batch;
  /// An index into `Workload::shape_groups`.
  size_t shape_group;
};

/// What a measurement feeds the model, in turn.
struct Workload {
  std::vector<InputSet> sets;
  /// Each distinct combination of shapes, written as -data_shape takes it.
  std::vector<std::string> shape_groups;
};

/// Reshapes the model as -shape and -b say, and reads or makes up its inputs.
Workload prepare_workload(Model& model, const InputOptions& options);

}  // namespace ferrule::cli
