// Sequences and optional values.
#include <numeric>

#include "base/tensor_internals.hpp"
#include "formats/onnx/element_types.hpp"
#include "formats/onnx/host/host_node.hpp"
#include "ops/indexing.hpp"

namespace ferrule::onnx {
namespace {

void write_empty(const HostNode& node) {
  node.take_inputs(0);
  const element::Type type = element_type(node.context.integer("dtype", 1));
  node.computes([type](Host&) { return Tensor::of_items(type, {}); });
}

void write_construct(const HostNode& node) {
  for (size_t i = 0; i < std::max<size_t>(node.inputs.size(), 1); ++i) node.input(i);
  node.computes([inputs = node.inputs](Host& host) {
    std::vector<Tensor> items;
    for (const Slot input : inputs) items.push_back(array_in(host, input));
    return Tensor::of_items(items.front().get_element_type(), items);
  });
}

void write_insert(const HostNode& node) {
  node.take_inputs(3);
  node.computes([sequence = node.input(0), item = node.input(1),
                 position = node.optional_input(2)](Host& host) {
    const int64_t end = std::ssize(sequence_in(host, sequence).get_items());
    const int64_t index = position == kNoSlot ? end : integer_in(host, position);
    const Tensor& added = array_in(host, item);
    return TensorInternals::with_item(host.take(sequence).tensor,
                                      index == end ? end : ops::position_of(index, end), added);
  });
}

void write_erase(const HostNode& node) {
  node.take_inputs(2);
  node.computes([sequence = node.input(0), position = node.optional_input(1)](Host& host) {
    const Tensor& before = sequence_in(host, sequence);
    std::vector<Tensor> items = before.get_items();
    const int64_t index = position == kNoSlot ? -1 : integer_in(host, position);
    items.erase(items.begin() + ops::position_of(index, std::ssize(items)));
    return Tensor::of_items(before.get_element_type(), std::move(items));
  });
}

void write_at(const HostNode& node) {
  node.take_inputs(2);
  node.computes([sequence = node.input(0), position = node.input(1)](Host& host) {
    const std::vector<Tensor>& items = sequence_in(host, sequence).get_items();
    return items[ops::position_of(integer_in(host, position), std::ssize(items))];
  });
}

void write_length(const HostNode& node) {
  node.take_inputs(1);
  node.computes([sequence = node.input(0)](Host& host) {
    return make_tensor<int64_t>({}, {std::ssize(sequence_in(host, sequence).get_items())});
  });
}

// `split` is the length of each part, or a list of their lengths.
Integers part_lengths(const Tensor& split, int64_t total) {
  Integers lengths = to_vector<int64_t>(split);
  if (split.get_shape().empty()) {
    const int64_t each = lengths.front();
    require(each > 0, "a part cannot have the length {}", each);
    lengths.assign(total / each, each);
    if (total % each > 0) lengths.push_back(total % each);
  }
  require(std::ranges::all_of(lengths,
                              [&](int64_t length) { return length >= 0 && length <= total; }) &&
              std::reduce(lengths.begin(), lengths.end()) == total,
          "an axis of length {} cannot be split into {}", total, lengths);
  return lengths;
}

void write_split(const HostNode& node) {
  node.take_inputs(2);
  node.computes([input = node.input(0), split = node.optional_input(1),
                 given_axis = node.context.integer("axis", 0),
                 keeps_axis = node.context.flag("keepdims", true)](Host& host) {
    const Tensor& array = array_in(host, input);
    const int64_t axis = resolve_axis(given_axis, std::ssize(array.get_shape()));
    const int64_t total = array.get_shape()[axis];
    std::vector<Tensor> parts;
    int64_t start = 0;
    for (const int64_t length :
         split == kNoSlot ? Integers(total, 1) : part_lengths(array_in(host, split), total)) {
      parts.push_back(keeps_axis || split != kNoSlot
                          ? with_view(array, view_of(array).sliced(axis, start, length))
                          : item_at(array, axis, start));
      start += length;
    }
    return Tensor::of_items(array.get_element_type(), std::move(parts));
  });
}

void write_concat(const HostNode& node) {
  node.take_inputs(1);
  node.computes([sequence = node.input(0), axis = node.context.get<int64_t>("axis"),
                 join = node.context.flag("new_axis") ? stack : concatenate](Host& host) {
    const std::vector<Tensor>& items = sequence_in(host, sequence).get_items();
    require(!items.empty(), "the sequence is empty");
    return join(items, axis);
  });
}

void write_identity(const HostNode& node) {
  node.take_inputs(1);
  require(node.outputs.size() == 1, "expected one output, found {}", node.outputs.size());
  node.instruction.execute = [input = node.input(0), output = node.outputs.front()](Host& host) {
    assign(host, output, host[input]);
  };
}

void write_optional(const HostNode& node) {
  node.context.ignore({"type"});
  if (node.optional_input(0) != kNoSlot) return write_identity(node);
  node.computes([](Host&) { return Tensor(); });
}

void write_has_element(const HostNode& node) {
  node.take_inputs(1);
  node.computes([input = node.optional_input(0)](Host& host) {
    Tensor answer(element::boolean, {});
    *answer.data<bool>() = input != kNoSlot && host[input].tensor;
    return answer;
  });
}

void write_get_element(const HostNode& node) {
  write_identity(node);
  node.instruction.execute = [input = node.input(0),
                              pass_on = node.instruction.execute](Host& host) {
    require(bool(host[input].tensor), "the optional value is absent");
    pass_on(host);
  };
}

constexpr HostOperator kContainerTable[] = {
    {"ConcatFromSequence", write_concat},
    {"Identity", write_identity},
    {"Optional", write_optional},
    {"OptionalGetElement", write_get_element},
    {"OptionalHasElement", write_has_element},
    {"SequenceAt", write_at},
    {"SequenceConstruct", write_construct},
    {"SequenceEmpty", write_empty},
    {"SequenceErase", write_erase},
    {"SequenceInsert", write_insert},
    {"SequenceLength", write_length},
    {"SplitToSequence", write_split},
};

}  // namespace

constexpr std::span<const HostOperator> kContainerOperators = kContainerTable;

}  // namespace ferrule::onnx
