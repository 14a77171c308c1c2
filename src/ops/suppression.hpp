#pragma once

#include "graph/op.hpp"

namespace ferrule::ops {

/// For each image and class, takes boxes by falling score, but none that overlaps a taken one.
///
/// Inputs: boxes [images, boxes, 4], as two opposite corners; scores [images, classes, boxes]; and
/// scalars for the most boxes to take, the intersection over union that is still no overlap, and
/// perhaps the score to exceed. Outputs: rows of image, class and box; and how many are filled.
struct NonMaxSuppression {
  static constexpr std::string_view name = "NonMaxSuppression";

  std::vector<ValueInfo> infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const NonMaxSuppression&) const = default;
};

}  // namespace ferrule::ops
