// The anchors of single-shot detectors. They follow from two shapes, so they are constants.
#include <cmath>

#include "formats/onnx/openvino/operands.hpp"

namespace ferrule::onnx::openvino {
namespace {

// Detectors have up to some 100,000 in all, and a dozen in a cell.
constexpr int64_t kMostAnchors = 1 << 22, kMostAnchorSizes = 256;

/// In pixels. Its centre is that of a cell.
struct Anchor {
  float width;
  float height;
};

/// Heights and widths: in cells, and in pixels.
struct Grid {
  Integers cells;
  Reals image;

  explicit Grid(NodeContext& node)
      : cells(constant_list(node, 0)), image(to_vector<float>(constant_of(node.input(1)))) {
    require(cells.size() == 2 && image.size() == 2 && element_count(cells) > 0,
            "expected a height and a width in each input");
  }
  float even_step(size_t axis) const { return image[axis] / static_cast<float>(cells[axis]); }
};

Reals anchor_list(NodeContext& node, std::string_view name) {
  Reals list = node.list<Reals>(name);
  require(std::ssize(list) <= kMostAnchorSizes, "'{}' is past the limit of {} numbers", name,
          kMostAnchorSizes);
  return list;
}

// Two rows: the corners of each anchor of each cell, as fractions of the image; and their
// variances.
Value lay_out(NodeContext& node, const Grid& grid, Anchor step, float offset,
              const std::vector<Anchor>& anchors) {
  require(element_count(grid.cells) <= kMostAnchors / std::max<int64_t>(std::ssize(anchors), 1),
          "{} cells are past the limit of {} anchors", grid.cells, kMostAnchors);
  const bool clips = node.flag("clip");
  Reals numbers;
  for (int64_t cell = 0; cell < element_count(grid.cells); ++cell) {
    const auto [row, column] = std::div(cell, grid.cells[1]);
    const float x = (static_cast<float>(column) + offset) * step.width;
    const float y = (static_cast<float>(row) + offset) * step.height;
    for (const auto& [width, height] : anchors) {
      for (const float side : {-0.5F, 0.5F}) {
        numbers.insert(numbers.end(),
                       {(x + side * width) / grid.image[1], (y + side * height) / grid.image[0]});
      }
    }
  }
  if (clips) std::ranges::for_each(numbers, [](float& x) { x = std::clamp(x, 0.0F, 1.0F); });
  Reals variances = node.list<Reals>("variance");
  if (variances.empty()) variances = {0.1F};
  const int64_t count = std::ssize(numbers);
  for (int64_t i = 0; i < count; ++i) numbers.push_back(variances[i % variances.size()]);
  return node.graph().add_constant(make_tensor({2, count}, numbers));
}

// Those other than 1, each once.
Reals aspect_ratios(NodeContext& node) {
  Reals ratios{1};
  for (const float ratio : anchor_list(node, "aspect_ratio")) {
    if (std::ranges::any_of(ratios, [&](float known) { return std::abs(known - ratio) < 1e-6F; }))
      continue;
    ratios.push_back(ratio);
    if (node.flag("flip")) ratios.push_back(1 / ratio);
  }
  return {ratios.begin() + 1, ratios.end()};
}

Values lower_prior_box(NodeContext& node) {
  require(node.flag("scale_all_sizes", true) && node.list<Reals>("fixed_size").empty(),
          "fixed_size and scale_all_sizes=false are not supported");
  const Grid grid(node);
  const Reals least = anchor_list(node, "min_size"), greatest = node.list<Reals>("max_size");
  const bool has_squares_first = node.flag("min_max_aspect_ratios_order", true);
  std::vector<Anchor> anchors;
  for (size_t i = 0; i < least.size(); ++i) {
    const size_t first = anchors.size();
    anchors.push_back({least[i], least[i]});
    for (const float ratio : aspect_ratios(node)) {
      anchors.push_back({least[i] * std::sqrt(ratio), least[i] / std::sqrt(ratio)});
    }
    if (i >= greatest.size()) continue;
    const float side = std::sqrt(least[i] * greatest[i]);
    anchors.insert(has_squares_first ? anchors.begin() + first + 1 : anchors.end(), {side, side});
  }
  const float step = node.real("step", 0);
  return {step == 0 ? lay_out(node, grid, {grid.even_step(1), grid.even_step(0)}, 0.5F, anchors)
                    : lay_out(node, grid, {step, step}, node.real("offset", 0), anchors)};
}

Values lower_clustered_prior_box(NodeContext& node) {
  const Grid grid(node);
  const Reals widths = node.list<Reals>("width"), heights = node.list<Reals>("height");
  require(widths.size() == heights.size(), "there must be as many widths as heights");
  std::vector<Anchor> anchors(widths.size());
  for (size_t i = 0; i < anchors.size(); ++i) anchors[i] = {widths[i], heights[i]};
  const auto step_along = [&](std::string_view name) {
    return node.real(name, 0) != 0 ? node.real(name, 0) : node.real("step", 0);
  };
  Anchor step{step_along("step_w"), step_along("step_h")};
  if (step.width == 0 && step.height == 0) step = {grid.even_step(1), grid.even_step(0)};
  return {lay_out(node, grid, step, node.real("offset", 0), anchors)};
}

constexpr Lowering kPriorBoxLayerTable[] = {
    {"PriorBox", lower_prior_box},
    {"PriorBoxClustered", lower_clustered_prior_box},
};

}  // namespace

extern constexpr Family kPriorBoxLayers = kPriorBoxLayerTable;

}  // namespace ferrule::onnx::openvino
