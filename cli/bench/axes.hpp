#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/model.hpp"

namespace ferrule::cli {

/// What an axis of an input counts.
enum class Role : uint8_t {
  batch,
  channels,
  depth,
  side,
  tokens,
  /// Those in a decoder's cache.
  past_tokens,
  /// The past ones and the new ones, as a decoder's mask covers them.
  all_tokens,
  other,
};

struct Axis {
  Role role;
  /// As the model's file has it.
  Dimension declared;
};

/// The meaning of each input's axes: what -layout says, or else what names and ranks suggest.
class InputAxes {
 public:
  /// Takes the model before any reshaping, which drops the names of dimensions.
  InputAxes(const Model& model, const std::string& layout_flag);

  /// `rank` is that of the shape in use, as the file may declare none.
  std::vector<Axis> of(size_t input, size_t rank) const;

 private:
  std::vector<Port> inputs_;
  std::map<std::string, Layout> layouts_;
  bool has_cache_;
};

/// Whether a name contains a lower-case word, in either case.
bool mentions(const std::string& name, std::string_view word);

}  // namespace ferrule::cli
