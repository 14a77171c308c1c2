#pragma once

#include <string>

#include "ferrule/tensor.hpp"

namespace ferrule::cli {

/// How far a candidate's value is from the reference's.
struct Difference {
  /// The largest difference over the reference's largest magnitude. It is infinite for what no
  /// tolerance excuses: another shape, label or string, or a NaN or an infinity on one side only.
  double error = 0;
  /// The same in root mean squares.
  double rms_error = 0;
  /// What else a user should know, or why the error is infinite.
  std::string remark;
  /// Whether it is made of measurements, whose agreement says that what led to them agrees too.
  bool is_graded = false;
};

/// "f32 [1,10]", "a sequence of 3" or, for an absent optional, "nothing".
std::string describe_form(const Tensor& value);

/// Either may be a sequence, or absent.
Difference measure_difference(const Tensor& reference, const Tensor& candidate);

}  // namespace ferrule::cli
