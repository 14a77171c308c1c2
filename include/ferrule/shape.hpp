#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/export.hpp"
#include "ferrule/small_vector.hpp"

namespace ferrule {

using Shape = SmallVector<int64_t, 6>;
using Strides = Shape;

/// The number of elements.
FERRULE_API size_t shape_size(const Shape& shape);

/// One axis of a model's input or output: a fixed length, or a range of lengths.
class FERRULE_API Dimension {
 public:
  static constexpr int64_t kUnbounded = -1;

  /// Any length. The name is a label for people; equal names need not have equal lengths.
  explicit Dimension(std::string name = {}) : name_(std::move(name)) {}
  /// That length, or any length for -1.
  Dimension(int64_t length);
  Dimension(int64_t min_length, int64_t max_length);
  static Dimension dynamic() { return Dimension(); }

  bool is_static() const { return min_ == max_; }
  bool is_dynamic() const { return !is_static(); }
  /// Throws if the dimension is dynamic.
  int64_t get_length() const;
  int64_t get_min_length() const { return min_; }
  int64_t get_max_length() const { return max_; }
  const std::string& get_name() const { return name_; }
  bool accepts(int64_t length) const { return length >= min_ && (max_ < 0 || length <= max_); }
  /// True if some length suits both.
  bool compatible(const Dimension& other) const {
    return accepts(other.min_) || other.accepts(min_);
  }
  /// True if every length that suits this one suits `other`.
  bool refines(const Dimension& other) const;
  /// "3", "1..8", the name, or "?".
  std::string to_string() const;

  bool operator==(const Dimension& other) const { return min_ == other.min_ && max_ == other.max_; }

 private:
  int64_t min_ = 0;
  int64_t max_ = kUnbounded;
  std::string name_;
};

/// A shape whose lengths, or even rank, may be left open.
class FERRULE_API PartialShape {
 public:
  /// A scalar.
  PartialShape() = default;
  PartialShape(std::initializer_list<Dimension> dimensions) : dimensions_(dimensions) {}
  PartialShape(std::vector<Dimension> dimensions) : dimensions_(std::move(dimensions)) {}
  PartialShape(const Shape& shape) : dimensions_(shape.begin(), shape.end()) {}
  /// From "[1,3,?,1..8]", whose brackets may be left out, or "[...]".
  explicit PartialShape(const std::string& text);
  /// Any lengths, and any rank unless one is given.
  static PartialShape dynamic(const Dimension& rank = Dimension());

  Dimension rank() const { return has_rank_ ? Dimension(std::ssize(dimensions_)) : Dimension(); }
  bool has_rank() const { return has_rank_; }
  bool is_static() const;
  bool is_dynamic() const { return !is_static(); }
  bool accepts(const Shape& shape) const;
  /// As for dimensions.
  bool compatible(const PartialShape& other) const;
  bool refines(const PartialShape& other) const;
  /// Throws if the shape is dynamic.
  Shape to_shape() const;
  Shape get_shape() const { return to_shape(); }
  Shape get_min_shape() const;
  /// An unbounded axis has the largest `int64_t`.
  Shape get_max_shape() const;
  /// "[batch,3,224,224]", or "[...]" without a rank.
  std::string to_string() const;

  size_t size() const { return dimensions_.size(); }
  const Dimension& operator[](size_t axis) const { return dimensions_.at(axis); }
  Dimension& operator[](size_t axis) { return dimensions_.at(axis); }
  auto begin() const { return dimensions_.begin(); }
  auto end() const { return dimensions_.end(); }

  bool operator==(const PartialShape&) const = default;

 private:
  std::vector<Dimension> dimensions_;
  bool has_rank_ = true;
};

}  // namespace ferrule
