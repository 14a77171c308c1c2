#include "bench/axes.hpp"

#include <algorithm>

#include "bench/shape_flags.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

constexpr size_t kImageRank = 4;
constexpr int64_t kMaxColourChannels = 4;

bool is_cache(const Port& input) { return mentions(input.get_any_name(), "past"); }

bool is_named_batch(const Dimension& dimension) { return mentions(dimension.get_name(), "batch"); }

bool starts_with_batch(const PartialShape& shape) {
  if (shape.size() < 2 || mentions(shape[0].get_name(), "seq")) return false;
  // A fixed [3,224,224] is one image.
  return shape.size() != 3 || shape[0].accepts(1);
}

bool is_batch(const PartialShape& shape, size_t axis) {
  if (std::ranges::any_of(shape, is_named_batch)) return is_named_batch(shape[axis]);
  return axis == 0 && starts_with_batch(shape);
}

Role image_role(const PartialShape& shape, size_t axis) {
  const size_t last = shape.size() - 1;
  const bool channels_last =
      mentions(shape[last].get_name(), "chan") ||
      (shape[last].is_static() && shape[last].get_length() <= kMaxColourChannels);
  if (axis == (channels_last ? last : 1)) return Role::channels;
  const size_t width_axis = channels_last ? last - 1 : last;
  return axis + 1 >= width_axis ? Role::side : Role::depth;
}

Role guess_role(const Port& input, const PartialShape& shape, size_t axis, bool has_cache) {
  const std::string& name = input.get_any_name();
  const std::string& label = shape[axis].get_name();
  if (is_batch(shape, axis)) return Role::batch;
  if (is_cache(input)) return axis + 2 == shape.size() ? Role::past_tokens : Role::other;
  if (mentions(name, "mask") && axis + 1 == shape.size()) {
    return has_cache && !mentions(name, "encoder") ? Role::all_tokens : Role::tokens;
  }
  if (mentions(label, "height") || mentions(label, "width")) return Role::side;
  if (mentions(label, "seq")) return Role::tokens;
  if (shape.size() >= kImageRank) return image_role(shape, axis);
  return shape.size() == 2 && !element::is_real(input.get_element_type()) ? Role::tokens
                                                                          : Role::other;
}

Role stated_role(const std::string& name, Role guess) {
  switch (name.size() == 1 ? name[0] : '?') {
    case 'N': return Role::batch;
    case 'C': return guess == Role::tokens ? guess : Role::channels;
    case 'D': return Role::depth;
    case 'H':
    case 'W': return Role::side;
    default: return guess;
  }
}

}  // namespace

InputAxes::InputAxes(const Model& model, const std::string& layout_flag)
    : inputs_(model.inputs()),
      layouts_(parse_layouts(layout_flag, model)),
      has_cache_(std::ranges::any_of(inputs_, is_cache)) {}

std::vector<Axis> InputAxes::of(size_t input, size_t rank) const {
  const Port& port = inputs_[input];
  const PartialShape shape = port.get_partial_shape().size() == rank
                                 ? port.get_partial_shape()
                                 : PartialShape(std::vector<Dimension>(rank));
  std::vector<Axis> axes;
  axes.reserve(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    axes.push_back({guess_role(port, shape, axis, has_cache_), shape[axis]});
  }
  if (const auto stated = layouts_.find(port.get_any_name()); stated != layouts_.end()) {
    const std::vector<std::string> names = stated->second.get_names(rank);
    for (size_t axis = 0; axis < rank; ++axis) {
      Role& role = axes[axis].role;
      if (role == Role::batch && layout::has_batch(stated->second)) role = Role::other;
      role = stated_role(names[axis], role);
    }
  }
  return axes;
}

bool mentions(const std::string& name, std::string_view word) {
  return lower_case(name).find(word) != std::string::npos;
}

}  // namespace ferrule::cli
