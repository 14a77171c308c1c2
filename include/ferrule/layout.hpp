#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/export.hpp"

namespace ferrule {

/// What a tensor's axes mean: "NCHW", "N...C", "?C??" or "[batch,time,channels]". "?" is one
/// nameless axis, and "..." any number of them. Letter case does not matter.
class FERRULE_API Layout {
 public:
  /// Says nothing, as "..." does.
  Layout() = default;
  /// Throws if the text is malformed.
  Layout(const std::string& text);
  Layout(const char* text) : Layout(std::string(text)) {}

  bool empty() const { return *this == Layout(); }
  bool has_name(std::string_view name) const { return find(name).has_value(); }
  /// Negative, and so counted from the end, after "...". Throws if no axis has the name.
  int64_t get_index_by_name(std::string_view name) const;
  /// The same for a tensor of this rank, and never negative.
  size_t get_axis(std::string_view name, size_t rank) const;
  /// One name, or "?", for each axis. Throws if a tensor of this rank cannot have the layout.
  std::vector<std::string> get_names(size_t rank) const;
  /// None if the layout has "...".
  std::optional<size_t> get_rank() const;
  /// "[N,C,H,W]".
  const std::string& to_string() const { return text_; }

  bool operator==(const Layout&) const = default;

 private:
  std::optional<int64_t> find(std::string_view name) const;

  std::string text_ = "[...]";
};

namespace layout {

inline bool has_batch(const Layout& layout) { return layout.has_name("N"); }
inline bool has_channels(const Layout& layout) { return layout.has_name("C"); }
inline bool has_depth(const Layout& layout) { return layout.has_name("D"); }
inline bool has_height(const Layout& layout) { return layout.has_name("H"); }
inline bool has_width(const Layout& layout) { return layout.has_name("W"); }
inline int64_t batch_idx(const Layout& layout) { return layout.get_index_by_name("N"); }
inline int64_t channels_idx(const Layout& layout) { return layout.get_index_by_name("C"); }
inline int64_t depth_idx(const Layout& layout) { return layout.get_index_by_name("D"); }
inline int64_t height_idx(const Layout& layout) { return layout.get_index_by_name("H"); }
inline int64_t width_idx(const Layout& layout) { return layout.get_index_by_name("W"); }

}  // namespace layout
}  // namespace ferrule
