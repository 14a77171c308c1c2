#include "check/difference.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "conversion.hpp"

namespace ferrule::cli {
namespace {

// Attention masks use the type's lowest number for minus infinity. As a scale it would hide all.
constexpr double kLeastMask = 1e30;

Difference mismatch(std::string remark) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return {.error = kInfinity, .rms_error = kInfinity, .remark = std::move(remark)};
}

// Integers of up to 8 bits are pixels or quantised reals, where wider ones are labels or indices.
bool holds_measurements(element::Type type) {
  return element::is_real(type) ||
         (type != element::boolean && type != element::string && element::size_of(type) == 1);
}

size_t count_indices(size_t size, const auto& predicate) {
  size_t count = 0;
  for (size_t index = 0; index < size; ++index) count += predicate(index) ? 1 : 0;
  return count;
}

size_t count_unequal(const Tensor& reference, const Tensor& candidate) {
  if (reference.get_element_type() == element::string) {
    const std::vector<std::string> expected = reference.get_strings();
    const std::vector<std::string> found = candidate.get_strings();
    return count_indices(expected.size(), [&](size_t i) { return expected[i] != found[i]; });
  }
  const size_t bytes = element::size_of(reference.get_element_type());
  const auto* expected = static_cast<const std::byte*>(reference.data());
  const auto* found = static_cast<const std::byte*>(candidate.data());
  return count_indices(reference.get_size(), [&](size_t i) {
    return std::memcmp(expected + i * bytes, found + i * bytes, bytes) != 0;
  });
}

Difference compare_exactly(const Tensor& reference, const Tensor& candidate) {
  const size_t unequal = count_unequal(reference, candidate);
  if (unequal == 0) return {};
  return mismatch(fmt::format("{} of {} values differ", unequal, reference.get_size()));
}

// Of a classifier's scores, this is the answer.
std::string compare_peaks(std::span<const double> expected, std::span<const double> found,
                          size_t columns) {
  const size_t rows = expected.size() / columns;
  const size_t moved = count_indices(rows, [&](size_t row) {
    const auto argmax = [&](std::span<const double> values) {
      const std::span<const double> scores = values.subspan(row * columns, columns);
      return std::ranges::max_element(scores) - scores.begin();
    };
    return argmax(expected) != argmax(found);
  });
  return moved == 0 ? "" : fmt::format("argmax differs in {} of {} rows", moved, rows);
}

Difference compare_numbers(std::span<const double> expected, std::span<const double> found,
                           size_t columns) {
  const size_t size = expected.size();
  const auto is_same = [&](size_t i) {
    return expected[i] == found[i] || (std::isnan(expected[i]) && std::isnan(found[i]));
  };
  const auto is_finite = [&](size_t i) {
    return std::isfinite(expected[i]) && std::isfinite(found[i]);
  };
  const size_t not_finite = size - count_indices(size, is_finite);
  if (const size_t unmatched =
          count_indices(size, [&](size_t i) { return !is_finite(i) && !is_same(i); })) {
    return mismatch(fmt::format("{} of {} values differ by a NaN or an infinity", unmatched, size));
  }

  const auto for_each_pair = [&](const auto& visit) {
    for (size_t i = 0; i < size; ++i) {
      if (std::abs(expected[i]) < kLeastMask || !is_same(i)) visit(expected[i], found[i]);
    }
  };
  double scale = 0;
  for_each_pair([&](double one, double /*other*/) { scale = std::max(scale, std::abs(one)); });
  if (scale == 0 && count_indices(size, is_same) < size) {
    return mismatch("only the reference is all zeros");
  }

  Difference difference;
  if (scale > 0) {
    double squared_gaps = 0;
    double squares = 0;
    for_each_pair([&](double one, double other) {
      const double gap = std::abs(one / scale - other / scale);
      difference.error = std::max(difference.error, gap);
      squared_gaps += gap * gap;
      squares += (one / scale) * (one / scale);
    });
    difference.rms_error = std::sqrt(squared_gaps / squares);
    difference.is_graded = true;
  }
  difference.remark =
      not_finite > 0 ? fmt::format("{} of {} values are not finite on both sides", not_finite, size)
                     : compare_peaks(expected, found, columns);
  return difference;
}

Difference compare_items(const std::vector<Tensor>& expected, const std::vector<Tensor>& found) {
  Difference worst;
  for (size_t index = 0; index < expected.size(); ++index) {
    const Difference item = measure_difference(expected[index], found[index]);
    if (item.error <= worst.error) continue;
    worst = item;
    worst.remark = fmt::format("item {}{}{}", index, item.remark.empty() ? "" : ": ", item.remark);
  }
  return worst;
}

}  // namespace

std::string describe_form(const Tensor& value) {
  if (!value) return "nothing";
  if (value.is_sequence()) return fmt::format("a sequence of {}", value.get_items().size());
  return fmt::format("{} {}", element::to_string(value.get_element_type()),
                     PartialShape(value.get_shape()).to_string());
}

Difference measure_difference(const Tensor& reference, const Tensor& candidate) {
  if (describe_form(reference) != describe_form(candidate)) {
    return mismatch(
        fmt::format("expected {}, found {}", describe_form(reference), describe_form(candidate)));
  }
  if (!reference) return {};
  if (reference.is_sequence()) return compare_items(reference.get_items(), candidate.get_items());
  if (reference.get_size() == 0) return {};
  if (!holds_measurements(reference.get_element_type())) {
    return compare_exactly(reference, candidate);
  }
  const Shape& shape = reference.get_shape();
  return compare_numbers(elements<double>(cast(reference, element::f64)),
                         elements<double>(cast(candidate, element::f64)),
                         shape.empty() ? 1 : shape.back());
}

}  // namespace ferrule::cli
