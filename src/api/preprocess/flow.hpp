#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/preprocess/node_writer.hpp"
#include "ferrule/preprocess.hpp"

namespace ferrule::preprocess {

/// Data on its way into a model or out of one. Each step writes its nodes, and notes what the data
/// has become. Lengths are left to the model's own inference.
class Flow {
 public:
  /// A port's type, layout and shape, at one end of the way.
  struct End {
    element::Type type;
    Layout layout;
    PartialShape shape;
  };

  /// Into a model. There is more than one value only for the planes of a colour format.
  Flow(NodeWriter& nodes, std::vector<std::string> values, const End& start, End goal,
       ColorFormat color);
  /// Out of a model. Without a type or a layout to reach, the last step's stay.
  Flow(NodeWriter& nodes, std::string value, const End& start, std::optional<element::Type> type,
       Layout layout);

  void convert_type(std::optional<element::Type> type);
  void convert_layout(const Layout& layout);
  void permute(const std::vector<uint64_t>& order);
  void convert_color(ColorFormat format);
  void reverse_channels();
  /// `op_type` is that of a binary operator.
  void apply_by_channel(const std::string& op_type, std::vector<double> values);
  void clamp(double least, double most);
  void resize(ResizeAlgorithm algorithm, int64_t height, int64_t width);
  void resize_to_goal(ResizeAlgorithm algorithm);
  void crop(const Integers& begin, const Integers& end);
  void pad(const Integers& before, const Integers& after, float filler, PaddingMode mode);

  /// Takes the goal's type and layout, and returns the result.
  std::string finish();
  element::Type type() const { return type_; }
  const Layout& layout() const { return layout_; }
  /// For each axis, the one that it was at the start. An axis that has been added has none.
  const std::vector<std::optional<size_t>>& origins() const;

 private:
  std::string& value();
  size_t rank() const { return origins().size(); }
  int64_t axis(const char* name) const;
  void rearrange(const std::vector<std::optional<size_t>>& sources);
  void settle_channels();

  NodeWriter& nodes_;
  std::vector<std::string> values_;
  element::Type type_;
  Layout layout_;
  ColorFormat color_;
  End goal_;
  bool has_goal_type_ = true;
  /// None if the rank is unknown.
  std::optional<std::vector<std::optional<size_t>>> origins_;
  /// The channels are yet to be reversed. That is put off to the end, where the data is smallest
  /// and a device can merge it with other steps.
  bool owes_reversal_ = false;
};

/// Axis `i` of the result is axis `order[i]`. Throws unless that is an order of `rank` axes.
Layout permute_layout(const Layout& layout, const std::vector<uint64_t>& order, size_t rank);

}  // namespace ferrule::preprocess
