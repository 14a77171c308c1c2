#include "api/preprocess/flow.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "api/preprocess/color.hpp"
#include "base/error.hpp"

namespace ferrule::preprocess {
namespace {

constexpr int64_t kPastTheEnd = std::numeric_limits<int64_t>::max();

using Sources = std::vector<std::optional<size_t>>;

// For each axis of `to`, that of `from` with its name. Those without a partner pair up in order, if
// one of the two is nameless.
Sources match_axes(const std::vector<std::string>& from, const std::vector<std::string>& to) {
  const auto is_shared = [&](const std::string& name) {
    return name != "?" && std::ranges::count(from, name) > 0 && std::ranges::count(to, name) > 0;
  };
  Sources sources;
  size_t spare = 0;
  for (const std::string& name : to) {
    if (is_shared(name)) {
      sources.emplace_back(std::ranges::find(from, name) - from.begin());
      continue;
    }
    while (spare < from.size() && is_shared(from[spare])) ++spare;
    const bool pairs = spare < from.size() && (name == "?" || from[spare] == "?");
    sources.push_back(pairs ? std::optional(spare++) : std::nullopt);
  }
  return sources;
}

NodeWriter::Attributes resize_attributes(ResizeAlgorithm algorithm) {
  using enum ResizeAlgorithm;
  const bool is_cubic = algorithm == RESIZE_CUBIC || algorithm == RESIZE_BICUBIC_PILLOW;
  NodeWriter::Attributes attributes{{"mode", algorithm == RESIZE_NEAREST ? "nearest"
                                             : is_cubic                  ? "cubic"
                                                                         : "linear"}};
  if (algorithm == RESIZE_BILINEAR_PILLOW || algorithm == RESIZE_BICUBIC_PILLOW) {
    attributes.insert({{"antialias", 1}, {"exclude_outside", 1}, {"cubic_coeff_a", -0.5F}});
  }
  return attributes;
}

}  // namespace

Flow::Flow(NodeWriter& nodes, std::vector<std::string> values, const End& start, End goal,
           ColorFormat color)
    : nodes_(nodes),
      values_(std::move(values)),
      type_(start.type),
      layout_(start.layout),
      color_(color),
      goal_(std::move(goal)) {
  if (!start.shape.has_rank()) return;
  layout_.get_names(start.shape.size());  // which checks the rank
  origins_.emplace();
  while (origins_->size() < start.shape.size()) origins_->emplace_back(origins_->size());
}

Flow::Flow(NodeWriter& nodes, std::string value, const End& start,
           std::optional<element::Type> type, Layout layout)
    : Flow(nodes, {std::move(value)}, start,
           {type.value_or(start.type), std::move(layout), PartialShape::dynamic()},
           ColorFormat::UNDEFINED) {
  has_goal_type_ = type.has_value();
}

const Sources& Flow::origins() const {
  if (!origins_) fail("the rank is unknown: give a shape, or a layout without '...'");
  return *origins_;
}

std::string& Flow::value() {
  require(!is_yuv(color_), "NV12 and I420 need convert_color before any step but a change of type");
  return values_.front();
}

int64_t Flow::axis(const char* name) const {
  require(layout_.has_name(name), "the data's layout, {}, must name the axis {}",
          layout_.to_string(), name);
  return static_cast<int64_t>(layout_.get_axis(name, rank()));
}

void Flow::convert_type(std::optional<element::Type> type) {
  const element::Type wanted = type.value_or(goal_.type);
  if (wanted == type_) return;
  // Pixels that have left their range must not wrap round.
  const bool saturates = element::is_real(type_) && !element::is_real(wanted) &&
                         wanted != element::boolean && bit_width(wanted) <= 16;
  for (std::string& value : values_) {
    if (saturates) {
      const double span = std::ldexp(1.0, bit_width(wanted)),
                   least = is_signed(wanted) ? -span / 2 : 0;
      const element::Type wide = type_ == element::f64 ? type_ : element::f32;
      value = nodes_.clip(nodes_.cast(value, wide), wide, least, least + span - 1);
    }
    value = nodes_.cast(value, wanted);
  }
  type_ = wanted;
}

// Axes that are no source are dropped, and so must have length 1.
void Flow::rearrange(const Sources& sources) {
  Integers order, added, dropped;
  Sources origins;
  for (const std::optional<size_t>& source : sources) {
    source ? order.push_back(static_cast<int64_t>(*source)) : added.push_back(std::ssize(origins));
    origins.push_back(source ? this->origins()[*source] : std::nullopt);
  }
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (std::ranges::count(sources, axis) > 0) continue;
    dropped.push_back(std::ssize(order));
    order.push_back(static_cast<int64_t>(axis));
  }
  value() = nodes_.transpose(value(), order);
  if (!dropped.empty()) value() = nodes_.add("Squeeze", {value(), nodes_.integers(dropped)});
  if (!added.empty()) value() = nodes_.add("Unsqueeze", {value(), nodes_.integers(added)});
  origins_ = origins;
}

void Flow::convert_layout(const Layout& layout) {
  const Layout& wanted = layout.empty() ? goal_.layout : layout;
  if (wanted.empty() || wanted == layout_) return;
  require(!layout_.empty(), "the layout cannot become {}, since the data's own is unknown",
          wanted.to_string());
  if (!wanted.has_name("C")) settle_channels();
  const Sources sources =
      match_axes(layout_.get_names(rank()), wanted.get_names(wanted.get_rank().value_or(rank())));
  const size_t kept = sources.size() - std::ranges::count(sources, std::optional<size_t>());
  require(kept == std::min(rank(), sources.size()), "the layout {} cannot become {}",
          layout_.to_string(), wanted.to_string());
  rearrange(sources);
  layout_ = wanted;
}

void Flow::permute(const std::vector<uint64_t>& order) {
  const Layout permuted = permute_layout(layout_, order, rank());
  rearrange({order.begin(), order.end()});
  layout_ = permuted;
}

void Flow::convert_color(ColorFormat format) {
  using enum ColorFormat;
  if (format == color_) return;
  require(color_ != UNDEFINED, "the tensor needs a colour format to convert from");
  require(color_ != GRAY && (format == RGB || format == BGR || format == GRAY),
          "{} cannot become {}", name_of(color_), name_of(format));
  bool is_blue_first = color_ == BGR || color_ == BGRX;
  if (is_yuv(color_)) {
    require(layout_ == "NHWC", "{} needs the layout NHWC", name_of(color_));
    is_blue_first = format == BGR;
    values_ = {yuv_to_color(nodes_, color_, values_, type_, is_blue_first)};
  } else if (color_ == RGBX || color_ == BGRX) {
    settle_channels();
    value() = nodes_.slice(value(), axis("C"), 0, 3);
  }
  color_ = is_blue_first ? BGR : RGB;
  if (format == GRAY) {
    value() = color_to_gray(nodes_, value(), axis("C"), type_,
                            is_blue_first != std::exchange(owes_reversal_, false));
  } else if (format != color_) {
    reverse_channels();
  }
  color_ = format;
}

void Flow::reverse_channels() {
  value();
  axis("C");
  owes_reversal_ = !owes_reversal_;
}

void Flow::settle_channels() {
  if (std::exchange(owes_reversal_, false))
    value() = nodes_.slice(value(), axis("C"), -1, -kPastTheEnd, -1);
}

void Flow::apply_by_channel(const std::string& op_type, std::vector<double> values) {
  require(element::is_real(type_), "the data is {}: convert_element_type to a real type first",
          type_);
  require(!values.empty(), "it needs at least one value");
  Shape shape;
  if (values.size() > 1) {
    shape = Shape(rank() - axis("C"), 1);
    shape[0] = std::ssize(values);
  }
  if (owes_reversal_) std::ranges::reverse(values);
  value() = nodes_.add(op_type, {value(), nodes_.constant(type_, shape, values)});
}

void Flow::clamp(double least, double most) {
  require(least <= most, "{} is more than {}", least, most);
  // A bound that an integer type cannot hold would wrap round.
  const element::Type own = type_;
  if (!element::is_real(own)) convert_type(element::f64);
  value() = nodes_.clip(value(), type_, least, most);
  convert_type(own);
}

void Flow::resize(ResizeAlgorithm algorithm, int64_t height, int64_t width) {
  require(height > 0 && width > 0, "the size must be positive, not {} by {}", height, width);
  NodeWriter::Attributes attributes = resize_attributes(algorithm);
  attributes["axes"] = Integers{axis("H"), axis("W")};
  // A cubic overshoots, so integers are rounded here, where they saturate.
  const element::Type own = type_;
  const bool rounds = !element::is_real(own) && algorithm != ResizeAlgorithm::RESIZE_NEAREST;
  if (rounds) convert_type(element::size_of(own) <= 2 ? element::f32 : element::f64);
  value() = nodes_.add("Resize", {value(), "", "", nodes_.integers({height, width})}, attributes);
  if (rounds) value() = nodes_.add("Round", {value()});
  convert_type(own);
}

void Flow::resize_to_goal(ResizeAlgorithm algorithm) {
  const auto length = [&](const char* name) {
    require(goal_.layout.has_name(name),
            "give the size, or set the model's layout to name the axis {}", name);
    const PartialShape& shape = goal_.shape;
    const Dimension found =
        shape.has_rank() ? shape[goal_.layout.get_axis(name, shape.size())] : Dimension();
    require(found.is_static(), "give the size, since the model's axis {} is dynamic", name);
    return found.get_length();
  };
  resize(algorithm, length("H"), length("W"));
}

void Flow::crop(const Integers& begin, const Integers& end) {
  require(begin.size() == rank() && end.size() == rank(),
          "it needs two positions for each of {} axes", rank());
  settle_channels();
  value() = nodes_.add("Slice", {value(), nodes_.integers(begin), nodes_.integers(end)});
}

void Flow::pad(const Integers& before, const Integers& after, float filler, PaddingMode mode) {
  require(before.size() == rank() && after.size() == rank(),
          "it needs two amounts for each of {} axes", rank());
  Integers pads = before;
  pads.insert(pads.end(), after.begin(), after.end());
  require(std::ranges::all_of(pads, [](int64_t pad) { return pad >= 0; }), "an amount is negative");
  settle_channels();
  std::string& x = value();
  if (mode != PaddingMode::SYMMETRIC) {
    const char* word = mode == PaddingMode::CONSTANT ? "constant"
                       : mode == PaddingMode::EDGE   ? "edge"
                                                     : "reflect";
    x = nodes_.add("Pad", {x, nodes_.integers(pads), nodes_.constant(type_, {}, {filler})},
                   {{"mode", word}});
    return;
  }
  for (int64_t axis = 0; axis < std::ssize(before); ++axis) {
    std::vector parts{x};
    if (before[axis] > 0)
      parts.insert(parts.begin(), nodes_.slice(x, axis, before[axis] - 1, -kPastTheEnd, -1));
    if (after[axis] > 0) parts.push_back(nodes_.slice(x, axis, -1, -1 - after[axis], -1));
    if (parts.size() > 1) x = nodes_.concat(parts, axis);
  }
}

std::string Flow::finish() {
  if (has_goal_type_) convert_type({});
  convert_layout({});
  settle_channels();
  return value();
}

Layout permute_layout(const Layout& layout, const std::vector<uint64_t>& order, size_t rank) {
  const std::vector<std::string> names = layout.get_names(rank);
  std::vector<std::string> permuted;
  for (const uint64_t axis : order) {
    if (axis < rank && std::ranges::count(order, axis) == 1) permuted.push_back(names[axis]);
  }
  require(order.size() == rank && permuted.size() == rank,
          "the order must list each of {} axes once", rank);
  return layout.empty() ? layout : Layout("[" + join(permuted, ",") + "]");
}

}  // namespace ferrule::preprocess
