#include <cmath>

#include "devices/cpu/quantized/code_rules.hpp"
#include "ops/code_formulas.hpp"
#include "ops/integer_products.hpp"
#include "ops/pooling.hpp"

namespace ferrule::cpu {
namespace {

// No sum of this many products can leave i32.
constexpr int64_t kDeepestSafeSum = std::numeric_limits<int32_t>::max() / (255 * 255);
// A vector of the widest instruction set.
constexpr int64_t kLeastGroupColumns = 16;

// True for a constant of whole numbers that f32 holds exactly.
bool is_whole(Value term) {
  return std::ranges::all_of(to_vector<double>(term.constant()), [](double number) {
    return number == std::trunc(number) && std::abs(number) < 0x1p24;
  });
}

// True if it broadcasts to an array of this rank, and varies along no other axis.
bool varies_only_along(int64_t axis, int64_t rank, Value term) {
  if (term.rank() > rank) return false;
  for (int64_t i = 0; i < term.rank(); ++i) {
    if (term.shape()[i] != 1 && i + rank - term.rank() != axis) return false;
  }
  return true;
}

Value as_vector(Value term) { return reshape(term, Shape{-1}); }

/// An integer layer with its inputs, to be changed and added anew.
struct Draft {
  using enum IntegerLayer::Slot;
  IntegerLayer layer;
  IntegerLayer::Slots<Value> in{};
  /// The layer that this one extends.
  Value base;

  /// If `value` is a layer with a result of this type, which has one reader.
  static std::optional<Draft> of(Value value, element::Type type, const Uses& uses) {
    const auto* layer = value.op<IntegerLayer>();
    if (layer == nullptr || layer->type != type || layer->table || !uses.is_single(value)) {
      return std::nullopt;
    }
    return Draft{*layer, layer->slots<Value>(value.node().inputs), value};
  }

  Value add() {
    Values inputs;
    for (size_t slot = 0; slot < in.size(); ++slot) {
      layer.has[slot] = bool(in[slot]);
      if (in[slot]) inputs.push_back(in[slot]);
    }
    Graph& graph = in[input].graph();
    if (base) graph.set_origin(base.node().origin);
    return graph.add(layer, inputs);
  }

  bool is_constant_by_column(Value term) const {
    const auto axis = static_cast<int64_t>(layer.column_axis(base.rank()));
    const Dim length = product(term.shape());
    return term.constant() && varies_only_along(axis, base.rank(), term) &&
           (length == 1 || length == base.shape()[axis]);
  }
  /// Nothing has come after the bias.
  bool is_affine() const { return !in[residual] && !layer.epilogue.activation; }

  void scale(ops::Binary::Kind kind, Value factor) {
    factor = as_vector(factor);
    in[scales] = apply(kind, in[scales] ? in[scales] : scalar_like(factor, 1), factor);
    if (in[bias]) in[bias] = apply(kind, in[bias], factor);
  }
  void add_to(IntegerLayer::Slot slot, Value term) {
    in[slot] = in[slot] ? in[slot] + as_vector(term) : as_vector(term);
  }
  Value number(double value) const {
    return in[input].graph().add_constant(make_tensor<float>({1}, {static_cast<float>(value)}));
  }

  /// Adds the reals of these codes, in steps of the result, whose constant part goes to `slot`.
  void add_codes(Value reals, const Rounding& rounding, IntegerLayer::Slot slot) {
    const ops::Coding coding = coding_of(reals).value();
    layer.residual_scale = coding.scale / rounding.coding.scale;
    add_to(slot, number(-coding.zero_point * double{layer.residual_scale}));
    in[residual] = as_unsigned(reals.input(0));
  }

  bool absorb_factor(Value factor);
  bool absorb_term(Value term, Value root);
};

// Where it is not constant, it is the scale of a dynamic input, perhaps times that of the weights.
bool Draft::absorb_factor(Value factor) {
  if (!is_affine() || layer.type != element::f32) return false;
  if (is_constant_by_column(factor)) {
    scale(ops::Binary::Kind::multiply, factor);
    return true;
  }
  if (factor.node().op == ops::Binary{ops::Binary::Kind::multiply}) {
    const auto [a, b] = std::pair(factor.input(0), factor.input(1));
    if (is_constant_by_column(a) || is_constant_by_column(b)) {
      return absorb_factor(a) && absorb_factor(b);
    }
  }
  if (factor.rank() > 0 || in[input_scale] || in[bias]) return false;
  in[input_scale] = factor;
  return true;
}

bool Draft::absorb_term(Value term, Value root) {
  if (is_affine() && is_constant_by_column(term)) {
    const bool is_offset = layer.type == element::i32 ||
                           (!in[scales] && !in[input_scale] && !in[bias] && is_whole(term));
    is_offset ? add_to(offsets, cast(term, element::i32)) : add_to(bias, term);
    return true;
  }
  if (layer.type != element::f32 || in[residual] || !may_fill(term, root) ||
      !may_fill(base, root)) {
    return false;
  }
  using enum Epilogue::Residual;
  layer.epilogue.residual = layer.epilogue.activation ? after_activation : before_activation;
  in[residual] = term;
  return true;
}

// Narrow groups would leave most of a tile idle. So several become one, whose filters hold their
// zero points for the channels of the others.
void merge_groups(ops::Conv& conv, Value& filters, Value zero_point) {
  const Shape shape = to_shape(filters.shape());
  const int64_t columns = shape[0] / conv.groups;
  int64_t merged = 1;
  for (int64_t count = 2; count <= std::min(conv.groups, kLeastGroupColumns); ++count) {
    if (conv.groups % count == 0 && merged * columns < kLeastGroupColumns) merged = count;
  }
  if (merged == 1 || filters.constant().get_size() == 0) return;

  std::vector<uint8_t> is_own(shape[0] * merged);
  for (int64_t i = 0; i < shape[0]; ++i) is_own[i * merged + i / columns % merged] = 1;
  Shape wider = shape;
  wider[1] *= merged;
  filters = precomputed({filters, zero_point}, [&](const Values& in) {
    const Value mask = in[0].graph().add_constant(make_tensor({shape[0], merged, 1}, is_own));
    return reshape(select(cast(mask, element::boolean), reshape(in[0], {shape[0], 1, -1}),
                          reshape(in[1], {-1, 1, 1})),
                   wider);
  });
  conv.groups /= merged;
}

// `main` is a MatMul or a Conv. The factors come with their zero points.
std::optional<Draft> draft_product(const Op& main, element::Type type, const Values& factors) {
  using enum IntegerLayer::Slot;
  Value x = factors[0], w = factors[1], x_zero = factors[2], w_zero = factors[3];
  std::optional<ops::Conv> conv;
  if (main.is<ops::Conv>()) conv = *main.as<ops::Conv>();
  if ((conv && conv->window.axes.size() > 3) || product(x_zero.shape()) != 1 ||
      !varies_only_along(conv ? 0 : w.rank() - 1, w.rank(), w_zero)) {
    return std::nullopt;
  }

  const bool is_depthwise =
      conv && conv->groups > 1 && w.shape()[0] == conv->groups && w.shape()[1] == 1;
  Draft draft{{.main = main, .type = type, .is_depthwise = is_depthwise}};
  if (is_depthwise) {
    const int shift = w.type() == element::i8 ? 128 : 0;
    if (shift > 0) w = cast(cast(w, element::i32) + shift, element::u8);
    draft.in[weight_zeros] = cast(as_vector(w_zero), element::i32) + shift;
  } else {
    if (conv && w.constant() && w_zero.constant()) {
      merge_groups(*conv, w, w_zero);
      draft.layer.main = *conv;
    }
    // Activations that are a right factor have been made u8, which packing undoes.
    if (w.is<CodeTable>() && w.type() == element::i8) {
      w = as_unsigned(w);
      w_zero = as_unsigned(w_zero);
    }
    const Value zeros = cast(as_vector(w_zero), element::i32) - (w.type() == element::u8 ? 128 : 0);
    if (!is_all_zero(zeros)) draft.in[weight_zeros] = zeros;
  }
  draft.in[input] = as_unsigned(x);
  draft.in[weights] = w;
  draft.in[input_zero] = as_unsigned(x_zero);
  return draft;
}

// A MatMul or a Conv of two dequantised factors.
Value start_from_reals(Value root) {
  using enum IntegerLayer::Slot;
  const Value x = root.input(0), w = root.input(1);
  const auto is_of_bytes = [](Value reals) {
    return reals.node().op == ops::Dequantize{} && ops::is_byte(reals.input(0).type()) &&
           reals.input(2).type() == reals.input(0).type();
  };
  if (!is_of_bytes(x) || !is_of_bytes(w)) return {};
  if (x.input(0).constant() && w.input(0).constant()) return {};  // it will fold
  const bool is_conv = root.is<ops::Conv>();
  const Dim depth =
      is_conv ? product(Dims(w.shape().begin() + 1, w.shape().end())) : w.shape()[w.rank() - 2];
  if (depth.is_constant() && depth.value() > kDeepestSafeSum) return {};
  if (!varies_only_along(is_conv ? 0 : w.rank() - 1, w.rank(), w.input(1))) return {};

  auto draft =
      draft_product(root.node().op, element::f32, {x.input(0), w.input(0), x.input(2), w.input(2)});
  // Where no sum mixes channels, each may have a scale of its own, as NNCF gives them.
  const bool is_by_channel = draft && draft->layer.is_depthwise && x.input(1).constant() &&
                             varies_only_along(1, x.rank(), x.input(1));
  if (!draft || (product(x.input(1).shape()) != 1 && !is_by_channel)) return {};
  draft->in[scales] = as_vector(w.input(1));
  if (x.input(1).constant()) {
    draft->scale(ops::Binary::Kind::multiply, x.input(1));
  } else {
    draft->in[input_scale] = x.input(1);
  }
  if (root.node().inputs.size() > 2) draft->in[bias] = root.input(2);
  return draft->add();
}

bool is_average_over_image(Value value) {
  if (value.rank() < 3 || value.rank() > 5) return false;
  if (const auto* pool = value.op<ops::Pool>()) return pool->kind != ops::Pool::Kind::max;
  const auto* mean = value.op<ops::Reduce>();
  // That of a sequence is more often a normalisation's, whose last axis is the adjacent one.
  return mean != nullptr && mean->kind == ops::Reduce::Kind::mean && value.rank() > 3 &&
         std::ssize(mean->axes) == value.rank() - 2 && mean->axes.front() == 2;
}

// The two inputs of a commutative operator, in both orders. The later comes first: if both are
// layers, it takes the other as its residual, and neither has to wait.
std::array<std::pair<Value, Value>, 2> both_orders(Value root, auto position) {
  const auto [earlier, later] = std::ranges::minmax({root.input(0), root.input(1)}, {}, position);
  return {{{later, earlier}, {earlier, later}}};
}

}  // namespace

Value start_integer_layer(Value root, const Uses& /*uses*/) {
  using enum IntegerLayer::Slot;
  std::optional<Draft> draft;
  if (const auto* matmul = root.op<ops::IntegerMatMul>()) {
    draft = draft_product(matmul->product, root.type(), root.node().inputs);
  } else if (const auto* conv = root.op<ops::IntegerConv>()) {
    draft = draft_product(conv->product, root.type(), root.node().inputs);
  } else if (root.is<ops::MatMul, ops::Conv>()) {
    return start_from_reals(root);
  } else if (is_average_over_image(root) && is_dequantized(root.input(0))) {
    const Value reals = root.input(0);
    draft = Draft{{.main = root.node().op, .type = element::f32}};
    draft->in[input] = as_unsigned(reals.input(0));
    draft->in[input_zero] = as_unsigned(reals.input(2));
    draft->in[scales] = as_vector(reals.input(1));
  }
  return draft ? draft->add() : Value();
}

Value extend_integer_layer(Value root, const Uses& uses) {
  const Op& op = root.node().op;
  if (op == ops::Cast{element::f32}) {
    auto draft = Draft::of(root.input(0), element::i32, uses);
    if (draft) draft->layer.type = element::f32;
    return draft ? draft->add() : Value();
  }
  if (const auto* unary = root.op<ops::Unary>(); unary != nullptr && has_kernel(*unary)) {
    auto draft = Draft::of(root.input(0), element::f32, uses);
    if (!draft || draft->layer.epilogue.activation) return {};
    draft->layer.epilogue.activation = *unary;
    return draft->add();
  }
  const bool adds = op == ops::Binary{ops::Binary::Kind::add};
  if (!adds && op != ops::Binary{ops::Binary::Kind::multiply}) return {};
  for (const auto& [sums, other] : both_orders(root, &Value::id)) {
    auto draft = Draft::of(sums, root.type(), uses);
    if (draft && (adds ? draft->absorb_term(other, root) : draft->absorb_factor(other))) {
      return draft->add();
    }
  }
  return {};
}

Value requantize_in_layer(Value root, const Uses& uses) {
  using enum IntegerLayer::Slot;
  std::optional<Rounded> rounded = Rounded::of(root, uses);
  auto draft = rounded ? Draft::of(rounded->reals, element::f32, uses) : std::nullopt;
  if (!rounded || !draft) return {};
  const Epilogue epilogue = std::exchange(draft->layer.epilogue, {});
  const Value addend = draft->in[residual];
  if (epilogue.activation) {
    if (epilogue.activation->kind != ops::Unary::Kind::clip) return {};
    rounded->clip_first(*epilogue.activation);
  }
  if (epilogue.residual == Epilogue::Residual::after_activation) return {};
  if (addend && !is_dequantized(addend)) return {};

  draft->scale(ops::Binary::Kind::divide, root.input(1));
  if (addend) draft->add_codes(addend, rounded->rounding, bias);
  draft->layer.type = element::u8;
  draft->layer.rounding = rounded->rounding;
  return draft->add();
}

Value add_codes_in_layer(Value root, const Uses& uses) {
  using enum IntegerLayer::Slot;
  const std::optional<Rounded> rounded = Rounded::of(root, uses);
  if (!rounded) return {};
  const Value sum = rounded->reals;
  if (sum.node().op != ops::Binary{ops::Binary::Kind::add} || !uses.is_single(sum)) return {};

  const auto position = [](Value x) { return (is_dequantized(x) ? x.input(0) : x).id(); };
  for (const auto& [own, other] : both_orders(sum, position)) {
    if (!is_dequantized(own) || !uses.is_single(own) || !uses.is_single(own.input(0))) continue;
    auto draft = Draft::of(as_unsigned(own.input(0)), element::u8, uses);
    if (!draft || draft->in[residual] || draft->layer.early_rounding) continue;
    IntegerLayer& layer = draft->layer;
    const ops::Coding coding = coding_of(own).value();
    if (coding.zero_point != layer.rounding.coding.zero_point) continue;

    if (draft->is_constant_by_column(other)) {
      draft->add_to(late_bias, other / root.input(1));
    } else if (is_dequantized(other) && may_fill(other, sum) && may_fill(own, sum)) {
      draft->add_codes(other, rounded->rounding, late_bias);
    } else {
      continue;
    }
    layer.early_rounding = std::exchange(layer.rounding, rounded->rounding);
    layer.late_scale = coding.scale / layer.rounding.coding.scale;
    return draft->add();
  }
  return {};
}

Value look_up_in_layer(Value root, const Uses& uses) {
  const auto* table = root.op<CodeTable>();
  auto draft = table != nullptr ? Draft::of(root.input(0), element::u8, uses) : std::nullopt;
  if (!draft) return {};
  draft->layer.table = *table;
  return draft->add();
}

Value quantize_input_in_layer(Value root, const Uses& uses) {
  using enum IntegerLayer::Slot;
  const auto* layer = root.op<IntegerLayer>();
  if (layer == nullptr || !root.input(0).is<ops::DynamicQuantize>()) return {};
  const Node& source = root.input(0).node();
  Draft draft{*layer, layer->slots<Value>(root.node().inputs)};
  // Layers that read the same codes share them.
  const std::array slots{input, input_scale, input_zero};
  for (size_t i = 0; i < slots.size(); ++i) {
    const Value given = std::exchange(draft.in[slots[i]], {});
    if (given != source.output(i) || !uses.is_single(given)) return {};
  }
  draft.in[input] = source.inputs[0];
  draft.layer.quantizes_input = true;
  return draft.add();
}

}  // namespace ferrule::cpu
