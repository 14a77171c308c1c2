#include "graph/deduce.hpp"

#include <algorithm>

#include "base/checkpoints.hpp"
#include "base/limits.hpp"
#include "base/strided_loop.hpp"
#include "base/weights/weight_block.hpp"

namespace ferrule {
namespace {

int64_t size_of(const ValueInfo& info) { return element_count(to_shape(info.shape)); }

bool should_fold(const Op& op, Inputs inputs, std::span<const ValueInfo> outputs, Folding folding) {
  if (!op.has_kernel() && !op.is_view()) return false;
  int64_t size_in = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].constant) return false;
    const bool is_weight = inputs[i].rank() > 1 && size_of(inputs[i]) > kMaxContents;
    if (is_weight && op.role(i) == Role::encoded) return false;
    size_in += size_of(inputs[i]);
  }
  if (op.is_random()) return false;
  int64_t size_out = 0;
  for (const ValueInfo& output : outputs) {
    if (!is_static(output.shape)) return false;
    size_out += size_of(output);
  }
  if (folding == Folding::shapes) return size_out <= kMaxContents;
  // A mask or a table of positions for 1,024 tokens is still worth keeping.
  constexpr int64_t allowed_growth = int64_t{1024} * 1024;
  return op.is_view() || size_out <= 2 * size_in + allowed_growth;
}

// The index, among all the elements that the operator moves, of each that it gives.
Axes trace_moves(const Op& op, Inputs inputs, size_t moved_count, const Shape& shape) {
  Axes moves(element_count(shape));
  if (moves.empty()) return moves;
  if (op.is_view()) {
    const View view = op.view(View::dense(to_shape(inputs[0].shape)), inputs, shape).value();
    StridedLoop{view}.for_each([next = moves.begin()](auto& at) mutable { *next++ = at[0]; });
    return moves;
  }
  // It runs on the indices in the place of the elements.
  Axes indices = all_axes(moved_count);
  SmallVector<Shape, 4> shapes(inputs.size());
  SmallVector<Tensor, 4> constants;
  SmallVector<Array, 4> arrays;
  for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (op.role(i) == Role::moved) {
      shapes[i] = to_shape(inputs[i].shape);
      arrays.push_back({element::i64, shapes[i], indices.data() + next});
      next += arrays.back().size();
    } else {
      arrays.push_back(array_of(constants.emplace_back(continuous(inputs[i].constant))));
    }
  }
  op.evaluate(arrays, std::array{Array{element::i64, shape, moves.data()}});
  return moves;
}

std::optional<Dims> move_contents(const Op& op, Inputs inputs, const ValueInfo& output) {
  SmallVector<const Dim*, 8> elements;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueInfo& input = inputs[i];
    if (op.role(i) != Role::moved) {
      if (!input.constant) return std::nullopt;
    } else if (input.contents && is_static(input.shape)) {
      for (const Dim& element : *input.contents) elements.push_back(&element);
    } else {
      return std::nullopt;
    }
  }
  if (elements.empty()) return std::nullopt;
  Dims moved;
  for (const int64_t index : trace_moves(op, inputs, elements.size(), to_shape(output.shape))) {
    moved.push_back(*elements[index]);
  }
  return moved;
}

void settle_contents(const Op& op, Inputs inputs, ValueInfo& output) {
  if (!can_have_contents(output)) {
    output.contents.reset();
    return;
  }
  if (!output.contents) output.contents = move_contents(op, inputs, output);
  if (output.contents && is_static(*output.contents) && !output.constant) {
    const Tensor elements(element::i64, to_shape(output.shape));
    std::ranges::transform(*output.contents, elements.data<int64_t>(), &Dim::value);
    output = ValueInfo::of(convert(elements, output.type));
  }
}

// So that what follows can multiply lengths without overflow.
void require_within_limits(const Dims& shape) {
  require(shape.size() <= kMaxRank, "rank {} is past the limit of {}", shape.size(), kMaxRank);
  int64_t count = 1;
  for (const Dim& length : shape) {
    if (!length.is_constant()) continue;
    require(length.value() >= 0, "the result would have the shape {}", shape);
    require(!__builtin_mul_overflow(count, std::max<int64_t>(length.value(), 1), &count) &&
                count <= kMaxElements,
            "the shape {} is too large: the limit is 2^48 elements", shape);
  }
}

// A string is a pointer, which no kernel may compute with or make from a number.
void require_sound_strings(const Op& op, Inputs inputs, std::span<const ValueInfo> outputs) {
  bool has_strings = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].type != element::string) continue;
    require(op.role(i) == Role::moved || op.takes_strings(), "expected numbers, found strings");
    has_strings = true;
  }
  for (const ValueInfo& output : outputs) {
    require(output.type != element::string || has_strings || inputs.size() == 0,
            "the result cannot be strings");
  }
}

}  // namespace

bool can_have_contents(const ValueInfo& info) {
  const bool is_index = info.type == element::i64 || info.type == element::i32;
  return (is_index || info.type == element::boolean) && is_static(info.shape) &&
         size_of(info) <= kMaxContents;
}

std::vector<ValueInfo> deduce(const Op& op, Inputs inputs, Folding folding) {
  throw_if_interrupted();  // reading, rewriting and planning all come here for each node
  std::vector<ValueInfo> outputs = op.infer(inputs);
  require_sound_strings(op, inputs, outputs);
  for (const ValueInfo& output : outputs) require_within_limits(output.shape);
  if (should_fold(op, inputs, outputs, folding)) {
    std::ranges::transform(evaluate(op, inputs, outputs), outputs.begin(), ValueInfo::of);
  } else if (outputs.size() == 1) {
    settle_contents(op, inputs, outputs.front());
  }
  return outputs;
}

std::vector<Tensor> evaluate(const Op& op, Inputs inputs, std::span<const ValueInfo> outputs) {
  if (op.is_view()) {
    const Shape shape = to_shape(outputs.front().shape);
    Tensor source = inputs[0].constant;
    if (!op.view(view_of(source), inputs, shape)) source = deep_copy(source);
    return {with_view(source, op.view(view_of(source), inputs, shape).value())};
  }

  std::vector<Tensor> arguments(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) arguments[i] = continuous(inputs[i].constant);
  std::vector<Tensor> results;
  for (const ValueInfo& output : outputs) results.emplace_back(output.type, to_shape(output.shape));

  const auto arrays_of = [](const std::vector<Tensor>& tensors) {
    std::vector<Array> arrays(tensors.size());
    std::ranges::transform(tensors, arrays.begin(), array_of);
    return arrays;
  };
  if (std::ranges::any_of(results, &Tensor::get_size)) {
    op.evaluate(arrays_of(arguments), arrays_of(results));
  }
  for (Tensor& result : results) {
    if (result.get_element_type() == element::string) result = deep_copy(result);
    result = WeightBlock::adopt(result, WeightBlock::Pages::owned);
  }
  return results;
}

}  // namespace ferrule
