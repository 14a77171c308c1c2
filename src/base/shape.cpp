#include "ferrule/shape.hpp"

#include <algorithm>
#include <limits>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/view.hpp"
#include "ferrule/printable.hpp"
#include "ferrule/shape_text.hpp"

namespace ferrule {

size_t shape_size(const Shape& shape) { return element_count(shape); }

Dimension::Dimension(int64_t length) : Dimension(length == kUnbounded ? 0 : length, length) {}

Dimension::Dimension(int64_t min_length, int64_t max_length) : min_(min_length), max_(max_length) {
  require(min_ >= 0, "a dimension cannot be {}: give a length, or -1 for any", min_);
  require(max_ == kUnbounded || max_ >= min_, "the dimension {}..{} is empty", min_, max_);
}

int64_t Dimension::get_length() const {
  require(is_static(), "the dimension {} is dynamic", to_string());
  return min_;
}

bool Dimension::refines(const Dimension& other) const {
  return other.accepts(min_) &&
         (max_ == kUnbounded ? other.max_ == kUnbounded : other.accepts(max_));
}

std::string Dimension::to_string() const {
  if (is_static()) return std::to_string(min_);
  if (max_ != kUnbounded) return fmt::format("{}..{}", min_ > 0 ? std::to_string(min_) : "", max_);
  if (min_ > 0) return fmt::format("{}..", min_);
  return name_.empty() ? "?" : printable(name_);
}

PartialShape::PartialShape(const std::string& text) {
  const std::string_view inside = trim(text, " \t\r\n[]");
  *this = inside == "..." ? dynamic() : parse_shape(inside);
}

PartialShape PartialShape::dynamic(const Dimension& rank) {
  if (rank.is_static()) return std::vector<Dimension>(rank.get_length());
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

bool PartialShape::compatible(const PartialShape& other) const {
  return !has_rank_ || !other.has_rank_ || std::ranges::equal(*this, other, &Dimension::compatible);
}

bool PartialShape::refines(const PartialShape& other) const {
  return !other.has_rank_ || (has_rank_ && std::ranges::equal(*this, other, &Dimension::refines));
}

Shape PartialShape::to_shape() const {
  require(is_static(), "the shape {} is dynamic", to_string());
  return get_min_shape();
}

Shape PartialShape::get_min_shape() const {
  Shape shape;
  for (const Dimension& dimension : dimensions_) shape.push_back(dimension.get_min_length());
  return shape;
}

Shape PartialShape::get_max_shape() const {
  Shape shape;
  for (const Dimension& dimension : dimensions_) {
    const int64_t length = dimension.get_max_length();
    shape.push_back(length == Dimension::kUnbounded ? std::numeric_limits<int64_t>::max() : length);
  }
  return shape;
}

std::string PartialShape::to_string() const {
  if (!has_rank_) return "[...]";
  std::vector<std::string> parts(size());
  std::ranges::transform(dimensions_, parts.begin(), &Dimension::to_string);
  return fmt::format("[{}]", join(parts, ","));
}

}  // namespace ferrule
