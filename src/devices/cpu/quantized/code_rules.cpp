#include "devices/cpu/quantized/code_rules.hpp"

#include <cmath>
#include <numeric>

#include "graph/deduce.hpp"
#include "ops/assembly.hpp"
#include "ops/formula.hpp"
#include "ops/indexing.hpp"
#include "ops/pooling.hpp"
#include "ops/resize.hpp"
#include "ops/views.hpp"
#include "passes/expand_quantization.hpp"

namespace ferrule::cpu {
namespace {

bool is_resigned(Value codes) {
  return codes.node().op == CodeTable::resigning(codes.type()) &&
         codes.input(0).type() != codes.type();
}

Value as_type(Value codes, element::Type type) {
  if (codes.type() == type) return codes;
  return is_resigned(codes) ? codes.input(0)
                            : codes.graph().add(CodeTable::resigning(type), {codes});
}

// The node that makes `value`, with `change` applied to the inputs whose elements it passes on.
Value with_moved_inputs(Value value, const auto& change) {
  const Node& node = value.node();
  Values inputs = node.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i == 0 || node.op.role(i) == Role::moved) inputs[i] = change(inputs[i]);
  }
  return value.graph().add(node.op, inputs);
}

// Every element of its inputs is in its result.
bool keeps_all_elements(Value value) {
  const auto* resize = value.op<ops::Resize>();
  return value.is<ops::Reshape, ops::Transpose, ops::Concat, ops::Pad>() ||
         (resize != nullptr && !resize->interpolates() &&
          resize->coordinates != ops::Resize::Coordinates::tf_crop_and_resize);
}

// Its result is no more than elements of its first input.
bool selects_elements(Value value) {
  return (value.node().op.is_view() && !value.is<ops::Expand>()) || value.is<ops::Gather>();
}

const ops::Window* window_of_max_pool(Value value) {
  const auto* pool = value.op<ops::Pool>();
  const bool suits =
      pool != nullptr && pool->kind == ops::Pool::Kind::max && pool->window.axes.size() <= 3;
  return suits ? &pool->window : nullptr;
}

/// Runs an expression on all the 256 codes of the one tensor that it depends on.
class Tabulation {
 public:
  Value source() const { return source_; }

  /// An empty handle unless the value is such an expression.
  Tensor results_of(Value value) {
    if (value.constant()) {
      return value.constant().get_size() == 1 ? with_view(value.constant(), {}) : Tensor();
    }
    const Node& node = value.node();
    const bool is_root = nodes_++ == 0;
    if (ops::is_byte(value.type()) && !is_root && !value.is<CodeTable>()) {
      return all_codes_of(value);
    }
    const bool is_elementwise =
        is_root || coding_of(value) || node.op.is<CodeTable>() ||
        (value.type() == element::f32 && (node.op.is<ops::Unary, ops::Binary>()));
    if (!is_elementwise || nodes_ > kMostNodes) return {};

    std::vector<ValueInfo> inputs(node.inputs.size());
    std::vector<const ValueInfo*> pointers;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor results = results_of(node.inputs[i]);
      if (!results) return {};
      pointers.push_back(&(inputs[i] = ValueInfo::of(results)));
    }
    return deduce(node.op, {pointers}, Folding::weights).front().constant;
  }

 private:
  // Several times what any activation takes. Shared parts count each time.
  static constexpr int kMostNodes = 128;

  Tensor all_codes_of(Value codes) {
    if (source_ && source_ != codes) return {};
    source_ = codes;
    const Tensor all(codes.type(), Shape{std::tuple_size_v<ByteTable>});
    auto* const bytes = static_cast<uint8_t*>(all.data());
    std::iota(bytes, bytes + all.get_size(), 0);
    return all;
  }

  Value source_;
  int nodes_ = 0;
};

}  // namespace

std::optional<ops::Coding> coding_of(Value value) {
  const bool quantizes = value.is<ops::Quantize>();
  if (!quantizes && !value.is<ops::Dequantize>()) return std::nullopt;
  const element::Type type = quantizes ? value.type() : value.input(0).type();
  if (!ops::is_byte(type) || value.input(2).type() != type) return std::nullopt;
  const std::optional<double> scale = scalar_of(value.input(1)), zero = scalar_of(value.input(2));
  if (!scale || !zero || !std::isnormal(static_cast<float>(*scale)) || *scale < 0) {
    return std::nullopt;
  }
  return {
      {static_cast<float>(*scale), static_cast<int32_t>(*zero) + (type == element::i8 ? 128 : 0)}};
}

bool is_dequantized(Value value) { return value.type() == element::f32 && coding_of(value); }

Value as_unsigned(Value codes) { return as_type(codes, element::u8); }

std::optional<Rounded> Rounded::of(Value root, const Uses& uses) {
  const auto coding = root.type() == element::u8 ? coding_of(root) : std::nullopt;
  if (!coding) return std::nullopt;
  Rounded rounded{root.input(0), {*coding}};
  const auto* clip = rounded.reals.op<ops::Unary>();
  if (clip != nullptr && clip->kind == ops::Unary::Kind::clip && uses.is_single(rounded.reals)) {
    rounded.clip_first(*clip);
    rounded.reals = rounded.reals.input(0);
  }
  return rounded;
}

void Rounded::clip_first(const ops::Unary& clip) {
  const auto steps = [*this](float bound) {
    return std::clamp(std::nearbyint(bound / rounding.coding.scale), rounding.low, rounding.high);
  };
  rounding.high = steps(clip.beta);
  rounding.low = std::min(steps(clip.alpha), rounding.high);
}

Value quantize_as_unsigned(Value root, const Uses& /*uses*/) {
  if (root.type() != element::i8 || !coding_of(root)) return {};
  const Values inputs{root.input(0), root.input(1), as_unsigned(root.input(2))};
  return as_type(root.graph().add(ops::Quantize{}, inputs), element::i8);
}

Value quantize_before_moving(Value root, const Uses& uses) {
  if (root.type() != element::u8 || !coding_of(root) || !uses.is_single(root.input(0))) return {};
  const Value moved = root.input(0);
  const ops::Window* window = window_of_max_pool(moved);
  if (window == nullptr && !keeps_all_elements(moved)) return {};
  const auto quantize = [&](Value x) {
    return root.graph().add(ops::Quantize{},
                            {x, reshape(root.input(1), Shape{}), reshape(root.input(2), Shape{})});
  };
  root.graph().set_origin(moved.node().origin);
  return window != nullptr ? root.graph().add(CodeMaxPool{*window}, {quantize(moved.input(0))})
                           : with_moved_inputs(moved, quantize);
}

Value decode_after_moving(Value root, const Uses& /*uses*/) {
  if (root.type() == element::i8 && (selects_elements(root) || keeps_all_elements(root)) &&
      is_resigned(root.input(0))) {
    return as_type(with_moved_inputs(root, as_unsigned), element::i8);
  }
  if (!selects_elements(root) || !is_dequantized(root.input(0))) return {};
  const Value reals = root.input(0);
  const Value codes = with_moved_inputs(root, [](Value x) { return x.input(0); });
  return root.graph().add(ops::Dequantize{}, {codes, reshape(reals.input(1), Shape{}),
                                              reshape(reals.input(2), Shape{})});
}

// ONNX's MaxPool of bytes goes through f32.
Value pool_codes(Value root, const Uses& /*uses*/) {
  if (!root.is<ops::Cast>() || !ops::is_byte(root.type())) return {};
  const ops::Window* window = window_of_max_pool(root.input(0));
  if (window == nullptr) return {};
  const Value reals = root.input(0).input(0);
  if (!reals.is<ops::Cast>() || reals.input(0).type() != root.type()) return {};
  return as_type(root.graph().add(CodeMaxPool{*window}, {as_unsigned(reals.input(0))}),
                 root.type());
}

Value tabulate(Value root, const Uses& /*uses*/) {
  const bool follows_table = root.is<CodeTable>() && root.input(0).is<CodeTable>();
  if (root.type() != element::u8 || !(follows_table || coding_of(root))) return {};
  Tabulation tabulation;
  const Tensor results = tabulation.results_of(root);
  const Value source = tabulation.source();
  if (!results || !source) return {};
  CodeTable table{{}, element::u8};
  std::copy_n(results.data<uint8_t>(), table.results.size(), table.results.begin());
  ByteTable identity;
  std::iota(identity.begin(), identity.end(), 0);
  const bool changes = table.results != identity || source.type() != element::u8;
  return changes ? root.graph().add(table, {source}) : source;
}

Value combine_codes(Value root, const Uses& uses) {
  const std::optional<Rounded> rounded = Rounded::of(root, uses);
  if (!rounded || !uses.is_single(rounded->reals)) return {};
  const auto* op = rounded->reals.op<ops::Binary>();
  Values inputs = rounded->reals.node().inputs;
  const auto varies = [](Value x) { return is_dequantized(x) && !x.input(0).constant(); };
  if (op == nullptr || !has_kernel(*op) || std::ranges::none_of(inputs, varies)) return {};
  CodeMap map{{}, *op, rounded->rounding};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_dequantized(inputs[i])) continue;
    map.codings[i] = coding_of(inputs[i]).value();
    inputs[i] = as_unsigned(inputs[i].input(0));
  }
  root.graph().set_origin(rounded->reals.node().origin);
  return root.graph().add(map, inputs);
}

Value skip_round_trip(Value root, const Uses& uses) {
  if (root.node().op != ops::Dequantize{} || !uses.is_single(root.input(0))) return {};
  Value codes = root.input(0), zero_point = root.input(2);
  if (is_resigned(codes) && is_dequantized(root)) {
    codes = as_unsigned(codes);
    zero_point = as_unsigned(zero_point);
  }
  const Value plain = uses.is_single(codes) ? rules::expand_quantize(codes, uses) : Value();
  if (!plain) return {};
  return rules::expand_dequantize(
      root.graph().add(ops::Dequantize{}, {plain, root.input(1), zero_point}), uses);
}

Value convert_codes(Value root, const Uses& uses) {
  if (const std::optional<Rounded> rounded = Rounded::of(root, uses)) {
    return root.graph().add(CodeMap{.rounding = rounded->rounding}, {rounded->reals});
  }
  if (!is_dequantized(root) || root.input(0).constant()) return {};
  return root.graph().add(CodeMap{{coding_of(root).value()}}, {as_unsigned(root.input(0))});
}

}  // namespace ferrule::cpu
