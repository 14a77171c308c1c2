#include "ferrule/shape.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace ferrule {

Dimension::Dimension(int64_t length) : Dimension(length == kUnbounded ? 0 : length, length) {}

Dimension::Dimension(int64_t min_length, int64_t max_length) : min_(min_length), max_(max_length) {
  require(min_ >= 0, "a dimension cannot be {}: give a length, or -1 for any", min_);
  require(max_ == kUnbounded || max_ >= min_, "the dimension {}..{} is empty", min_, max_);
}

int64_t Dimension::get_length() const {
  require(is_static(), "the dimension {} is dynamic", to_string());
  return min_;
}

std::string Dimension::to_string() const {
  if (is_static()) return std::to_string(min_);
  if (max_ != kUnbounded) return fmt::format("{}..{}", min_, max_);
  if (min_ > 0) return fmt::format("{}..", min_);
  return name_.empty() ? "?" : name_;
}

PartialShape PartialShape::dynamic() {
  PartialShape shape;
  shape.has_rank_ = false;
  return shape;
}

bool PartialShape::is_static() const {
  return has_rank_ && std::ranges::all_of(dimensions_, &Dimension::is_static);
}

bool PartialShape::accepts(const Shape& shape) const {
  return !has_rank_ || std::ranges::equal(dimensions_, shape, &Dimension::accepts);
}

Shape PartialShape::to_shape() const {
  require(is_static(), "the shape {} is dynamic", to_string());
  Shape shape;
  for (const Dimension& dimension : dimensions_) shape.push_back(dimension.get_length());
  return shape;
}

std::string PartialShape::to_string() const {
  if (!has_rank_) return "[...]";
  std::vector<std::string> parts(size());
  std::ranges::transform(dimensions_, parts.begin(), &Dimension::to_string);
  return fmt::format("[{}]", join(parts, ","));
}

}  // namespace ferrule
