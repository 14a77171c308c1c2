#pragma once

#include "devices/gpu/kernel_builder.hpp"
#include "runtime/layouts.hpp"

namespace ferrule::gpu {

/// Shares out the lanes of an array (its lines along some axes) among groups of threads. A group
/// takes one long lane or several short ones, and neighbouring threads read neighbouring elements
/// whether those are in one lane or in the next.
class LaneGroups {
 public:
  LaneGroups(const Limits& limits, const View& view, const Axes& axes);

  const LaneLayout& layout() const { return layout_; }
  /// By lane, and by position in it.
  const Indexing& indexing() const { return indexing_; }
  /// Into how many parts to cut each lane if there are too few lanes to fill the device.
  int64_t useful_parts() const;

  /// The body gets:
  ///
  ///     lane, part, parts
  ///     lane_length        0 for a thread past the last lane, which is there for the barriers
  ///     member, members    the thread's number among those that share its part, and their count
  ///     is_leader          true for one of those
  ///     FOR_SHARE(j)       a loop over the thread's positions
  ///     THREADS, SLOT(m)   the length of a LOCAL array, and member m's place in it
  ///     MERGE_MEMBERS(total, array, merged)
  ///                        replaces each member's total with that of them all
  void launch(KernelBuilder& kernel, std::string_view body, int64_t parts = 1) const;

 private:
  int64_t groups() const { return ceil_div(layout_.lanes(), threads_ / members_); }

  const Limits& limits_;
  LaneLayout layout_;
  Indexing indexing_;
  // These are powers of two. A group's threads are [any, members_, spacing_].
  int64_t threads_;
  int64_t spacing_;
  int64_t members_;
};

}  // namespace ferrule::gpu
