// Networks such as RepVGG, MobileOne and FastViT are trained with parallel branches, and often
// exported so. The sum of linear branches is one convolution.
#include "base/tensor_access.hpp"
#include "ops/convolution.hpp"
#include "passes/pattern.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {
namespace {

struct Branch {
  Value filters;
  Value bias;  // perhaps none
  /// By spatial axis, the main branch's tap that its first one coincides with.
  Shape first_taps;
};

std::optional<Shape> taps_within(const ops::Window& inner, const ops::Window& outer) {
  if (inner == outer) return Shape(outer.axes.size(), 0);
  constexpr auto given = ops::Window::Padding::given;
  if (inner.padding != given || outer.padding != given) return std::nullopt;
  Shape taps;
  for (size_t i = 0; i < outer.axes.size(); ++i) {
    const ops::WindowAxis &own = inner.axes[i], &wide = outer.axes[i];
    const int64_t before = wide.pad_begin - own.pad_begin, after = wide.pad_end - own.pad_end;
    if (own.stride != wide.stride || (own.size > 1 && own.dilation != wide.dilation) ||
        before < 0 || after < 0 || before % wide.dilation != 0 ||
        before + own.extent() + after != wide.extent()) {
      return std::nullopt;
    }
    taps.push_back(before / wide.dilation);
  }
  return taps;
}

std::optional<Branch> convolution_beside(Value main, Value other, const Uses& uses) {
  if (!is_sole_convolution(other, uses) || other.input(0) != main.input(0)) return std::nullopt;
  const ops::Conv &outer = *main.op<ops::Conv>(), &inner = *other.op<ops::Conv>();
  const std::optional<Shape> taps = taps_within(inner.window, outer.window);
  if (!taps || inner.groups != outer.groups || other.shape()[1] != main.shape()[1])
    return std::nullopt;
  return Branch{other.input(1), other.node().inputs.size() > 2 ? other.input(2) : Value(), *taps};
}

// Pointwise filters that copy each channel.
Value identity_filters(Value like) {
  Shape shape(like.rank(), 1);
  const int64_t filters = shape[0] = like.shape()[0].value(),
                depth = shape[1] = like.shape()[1].value();
  std::vector<float> ones(filters * depth);
  for (int64_t filter = 0; filter < filters; ++filter) ones[filter * depth + filter % depth] = 1;
  return cast(like.graph().add_constant(make_tensor(shape, ones)), like.type());
}

// The input after a batch normalisation. As it is, it costs a dense layer nothing to add.
std::optional<Branch> shortcut_beside(Value main, Value other, const Uses& uses) {
  static const Pattern source, factor([](Value v, Match&) { return bool(v.constant()); }), term;
  static const Pattern normalized = apply(ops::Binary::Kind::multiply, source, factor) + term;
  const Value x = main.input(0), filters = main.input(1);
  const ops::Window& window = main.op<ops::Conv>()->window;
  const std::optional<Shape> taps =
      taps_within({std::vector<ops::WindowAxis>(window.axes.size())}, window);
  const Dim channels = filters.shape()[1] * main.op<ops::Conv>()->groups;
  if (!taps || channels != filters.shape()[0] || channels == 0) return std::nullopt;
  if (other == x && filters.shape()[1] == 1) return Branch{identity_filters(filters), {}, *taps};

  const auto match = normalized.match(other, uses);
  if (!match || (*match)[source] != x || !uses.is_single(other) ||
      !varies_only_along(1, (*match)[factor], main) ||
      !varies_only_along(1, (*match)[term], main)) {
    return std::nullopt;
  }
  Shape by_filter(filters.rank(), 1);
  by_filter[0] = -1;
  return Branch{identity_filters(filters) * reshape((*match)[factor], by_filter),
                expand(reshape((*match)[term], Shape{-1}), lengths_of(filters, 0, 1)), *taps};
}

// By slices, since padding the smaller filters would grow them too much to be folded.
Value add_filters(Value outer, const Branch& inner, int64_t axis = 2) {
  if (axis == outer.rank()) return outer + inner.filters;
  const int64_t begin = inner.first_taps[axis - 2],
                end = begin + inner.filters.shape()[axis].value();
  return concat(
      {slice(outer, axis, 0, begin), add_filters(slice(outer, axis, begin, end), inner, axis + 1),
       slice(outer, axis, end, outer.shape()[axis].value())},
      axis);
}

}  // namespace

Value merge_convolution_branches(Value root, const Uses& uses) {
  if (root.node().op != ops::Binary{ops::Binary::Kind::add}) return {};
  for (const size_t side : {0, 1}) {
    const Value main = root.input(side), other = root.input(1 - side);
    if (!is_sole_convolution(main, uses)) continue;
    std::optional<Branch> branch = convolution_beside(main, other, uses);
    if (!branch) branch = shortcut_beside(main, other, uses);
    if (!branch) continue;

    Values inputs = main.node().inputs;
    inputs[1] = add_filters(inputs[1], *branch);
    if (branch->bias && inputs.size() > 2) {
      inputs[2] = inputs[2] + branch->bias;
    } else if (branch->bias) {
      inputs.push_back(branch->bias);
    }
    root.graph().set_origin(main.node().origin);
    return root.graph().add(main.node().op, inputs);
  }
  return {};
}

}  // namespace ferrule::rules
