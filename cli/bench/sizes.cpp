#include "bench/sizes.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <string>

namespace ferrule::cli {
namespace {

constexpr int64_t kSequenceLength = 128;

struct Lengths {
  std::map<std::string, int64_t> by_name;
  std::map<Role, int64_t> by_role;

  /// Notes a length that is fixed, for other axes to follow.
  void learn(const Axis& axis, int64_t length) {
    if (!axis.declared.get_name().empty()) by_name.emplace(axis.declared.get_name(), length);
    // A fixed table of three rows says nothing about the batch of its neighbours.
    const bool is_shared = axis.role == Role::tokens || axis.role == Role::past_tokens ||
                           (axis.declared.is_dynamic() && axis.role != Role::other);
    if (is_shared) by_role.emplace(axis.role, length);
  }

  /// Leaves alone what has been learnt.
  void add_defaults() {
    by_role.insert({{Role::batch, 1},
                    {Role::channels, 3},
                    {Role::depth, 16},
                    {Role::side, 224},
                    {Role::other, kSequenceLength}});
    const auto all = by_role.find(Role::all_tokens);
    const bool has_all = all != by_role.end();
    const auto rest = [&](Role part) { return std::max<int64_t>(all->second - by_role[part], 0); };
    if (!by_role.contains(Role::tokens)) {
      by_role[Role::tokens] = has_all ? rest(Role::past_tokens) : kSequenceLength;
    }
    by_role.emplace(Role::past_tokens, has_all ? rest(Role::tokens) : 0);
    by_role.emplace(Role::all_tokens, by_role[Role::past_tokens] + by_role[Role::tokens]);
  }

  int64_t choose(const Axis& axis, const Dimension& allowed) const {
    const auto named = by_name.find(axis.declared.get_name());
    const int64_t wanted = named != by_name.end() ? named->second : by_role.at(axis.role);
    if (allowed.accepts(wanted)) return wanted;
    return wanted < allowed.get_min_length() ? allowed.get_min_length() : allowed.get_max_length();
  }
};

}  // namespace

Sizes choose_sizes(const std::vector<PartialShape>& shapes, const InputAxes& axes) {
  const auto for_each_axis = [&](const auto& visit) {
    for (size_t input = 0; input < shapes.size(); ++input) {
      const std::vector<Axis> meanings = axes.of(input, shapes[input].size());
      for (size_t i = 0; i < meanings.size(); ++i) visit(input, meanings[i], shapes[input][i]);
    }
  };

  Lengths lengths;
  for_each_axis([&](size_t /*input*/, const Axis& axis, const Dimension& dimension) {
    if (dimension.is_static()) lengths.learn(axis, dimension.get_length());
  });
  lengths.add_defaults();

  std::vector<Shape> chosen(shapes.size());
  std::optional<int64_t> batch;
  for_each_axis([&](size_t input, const Axis& axis, const Dimension& dimension) {
    chosen[input].push_back(lengths.choose(axis, dimension));
    if (axis.role == Role::batch && !batch) batch = chosen[input].back();
  });
  return {.shapes = chosen,
          .batch = batch.value_or(1),
          .tokens = lengths.by_role[Role::tokens],
          .past_tokens = lengths.by_role[Role::past_tokens]};
}

}  // namespace ferrule::cli
