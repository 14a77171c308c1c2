#include "summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>

#include "conversion.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

constexpr size_t kShownItems = 10;

std::string format_value(double value) { return fmt::format("{:.4g}", value); }
std::string format_value(std::integral auto value) { return std::to_string(value); }
std::string format_value(const std::string& value) { return fmt::format("'{}'", value); }

/// The first few of `item(0)` to `item(count - 1)`.
std::string format_first(size_t count, const auto& item) {
  std::string text = format_value(item(0));
  for (size_t i = 1; i < std::min(count, kShownItems); ++i) text += " " + format_value(item(i));
  return count > kShownItems ? text + " ..." : text;
}

template <class T>
std::string format_range(std::span<const T> values) {
  const auto nans = std::ranges::count_if(values, [](T value) { return std::isnan(value); });
  if (nans > 0) return fmt::format("{} of {} are NaN", nans, values.size());
  const auto [least, greatest] = std::ranges::minmax(values);
  const double sum = std::accumulate(values.begin(), values.end(), 0.0);
  return fmt::format("{} to {}, mean {}", format_value(least), format_value(greatest),
                     format_value(sum / static_cast<double>(values.size())));
}

/// `T` holds every value of the tensor's type.
template <class T>
std::vector<Row> describe_values(const Tensor& tensor) {
  const Tensor widened = cast(tensor, element::from<T>());
  const std::span<const T> values = elements<T>(widened);
  std::vector<Row> rows = {
      {"values", format_first(values.size(), [&](size_t i) { return values[i]; })}};
  if (values.size() > 1) rows.push_back({"range", format_range(values)});

  // Of a classifier's scores, this is the answer.
  const size_t columns = tensor.get_shape().empty() ? 1 : tensor.get_shape().back();
  if (std::floating_point<T> && columns > 1) {
    const auto argmax = [&](size_t row) {
      const std::span<const T> scores = values.subspan(row * columns, columns);
      return std::ranges::max_element(scores) - scores.begin();
    };
    rows.push_back({"argmax", format_first(values.size() / columns, argmax)});
  }
  return rows;
}

std::vector<Row> describe(const Tensor& tensor) {
  const element::Type type = tensor.get_element_type();
  if (tensor.get_size() == 0) return {};
  if (type == element::string) {
    const std::vector<std::string> strings = tensor.get_strings();
    return {{"values", format_first(strings.size(), [&](size_t i) { return strings[i]; })}};
  }
  if (element::is_real(type)) return describe_values<double>(tensor);
  return type == element::u64 ? describe_values<uint64_t>(tensor)
                              : describe_values<int64_t>(tensor);
}

}  // namespace

void print_summary(std::string_view name, const Tensor& tensor) {
  print_section(fmt::format("{}  {}  {}", name, element::to_string(tensor.get_element_type()),
                            PartialShape(tensor.get_shape()).to_string()),
                describe(tensor));
}

}  // namespace ferrule::cli
