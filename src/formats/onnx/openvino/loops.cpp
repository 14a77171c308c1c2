// Loop and TensorIterator, which run on the host.
//
// The attribute "body" is a subgraph. The others are the port map and the back edges, as a list for
// each of their fields, such as "input.axis". They give ports and layers by their positions: among
// the node's inputs, and the body's inputs or outputs. There is an "output" for each of the node's.
#include <limits>
#include <map>

#include "base/arithmetic.hpp"
#include "formats/onnx/host/host_node.hpp"
#include "formats/onnx/topology.hpp"

namespace ferrule::onnx::openvino {
namespace {

/// An entry of the port map. With a `part_size`, each turn has a part of the whole along `axis`.
struct Passage {
  Slot outer;
  size_t inner;
  int64_t axis;
  int64_t start;
  int64_t end;
  int64_t stride;
  int64_t part_size;

  bool has_parts() const { return part_size > 0; }
  int64_t axis_in(const Tensor& array) const {
    return resolve_axis(axis, std::ssize(array.get_shape()));
  }
  /// A negative bound counts from just past the end.
  Interval range_in(const Tensor& whole) const {
    const int64_t length = whole.get_shape()[axis_in(whole)];
    const auto [first, last] =
        std::minmax({start < 0 ? start + length + 1 : start, end < 0 ? end + length + 1 : end});
    require(first >= 0 && last <= length, "{} has no parts from {} to {} on axis {}",
            whole.get_shape(), start, end, axis);
    return {first, last};
  }
  int64_t part_count(const Tensor& whole) const { return range_in(whole).size() / part_size; }
  Tensor part_of(const Tensor& whole, int64_t turn) const {
    const Interval range = range_in(whole);
    const int64_t first =
        stride > 0 ? range.begin + turn * part_size : range.end - (turn + 1) * part_size;
    return with_view(whole, view_of(whole).sliced(axis_in(whole), first, part_size));
  }
};

size_t checked_position(int64_t position, size_t count) {
  require(position >= 0 && position < static_cast<int64_t>(count),
          "the port map names a port or a layer that is not there");
  return position;
}

std::vector<Passage> read_passages(const HostNode& node, std::string_view side,
                                   size_t inner_count) {
  const bool are_inputs = side == "input";
  std::map<std::string_view, Integers> fields;
  const auto field = [&](std::string_view name) -> const Integers& {
    const auto [entry, is_new] = fields.try_emplace(name);
    if (is_new) entry->second = node.context.list<Integers>(fmt::format("{}.{}", side, name));
    return entry->second;
  };
  std::vector<Passage> passages(are_inputs ? field("internal_layer_id").size()
                                           : node.outputs.size());
  for (size_t i = 0; i < passages.size(); ++i) {
    const auto own = [&](std::string_view name) {
      const Integers& all = field(name);
      return all[checked_position(static_cast<int64_t>(i), all.size())];
    };
    passages[i] = {are_inputs ? node.input(own("external_port_id")) : node.outputs[i],
                   checked_position(own("internal_layer_id"), inner_count),
                   own("axis"),
                   own("start"),
                   own("end"),
                   own("stride"),
                   own("part_size")};
    const int64_t stride = passages[i].stride, size = passages[i].part_size;
    require(!passages[i].has_parts() || stride == size || stride == -size,
            "parts that overlap or leave gaps are not supported");
  }
  return passages;
}

class Iteration {
 public:
  Iteration(const HostNode& node, bool is_loop)
      : body_(node.body("body")),
        parameters_(node.context.get<Subgraph>("body")->inputs),
        inputs_(read_passages(node, "input", parameters_.size())),
        outputs_(read_passages(node, "output", body_->results.size())),
        limit_(is_loop ? node.input(0) : kNoSlot),
        condition_(is_loop ? node.input(1) : kNoSlot) {
    require(is_loop || std::ranges::any_of(inputs_, &Passage::has_parts),
            "no input is cut into parts");
    const auto position = [&](std::string_view name, size_t count) -> std::optional<size_t> {
      const std::optional<int64_t> given = node.context.find<int64_t>(name);
      return given ? std::optional(checked_position(*given, count)) : std::nullopt;
    };
    counter_ = position("current_iteration", parameters_.size());
    goes_on_ = position("execution_condition", body_->results.size());
    const Integers from = node.context.list<Integers>("from-layer"),
                   to = node.context.list<Integers>("to-layer");
    std::vector<bool> is_given(parameters_.size());
    for (const Passage& input : inputs_) is_given[input.inner] = true;
    if (counter_) is_given[*counter_] = true;
    require(std::ranges::count(is_given, false) == 0,
            "the port map leaves out one of the body's inputs");
    for (size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
      back_edges_.emplace_back(checked_position(from[i], body_->results.size()),
                               checked_position(to[i], parameters_.size()));
    }
  }

  void operator()(Host& host) const {
    std::vector<Variable> arguments(parameters_.size());
    for (const Passage& input : inputs_) arguments[input.inner] = host[input.outer];
    // If the body never runs, a result that is fed back is what the body would have been given.
    std::vector<Tensor> results(body_->results.size());
    for (const auto& [result, parameter] : back_edges_)
      results[result] = arguments[parameter].tensor;

    std::vector<std::vector<Tensor>> parts(outputs_.size());
    bool goes_on = condition_ == kNoSlot || integer_in(host, condition_) != 0;
    for (int64_t turn = 0, turns = most_turns(host); turn < turns && goes_on; ++turn) {
      prepare(host, turn, results, arguments);
      for (size_t i = 0; i < arguments.size(); ++i) host[body_->parameters[i]] = arguments[i];
      host.run(*body_);
      for (size_t i = 0; i < results.size(); ++i) results[i] = array_in(host, body_->results[i]);
      for (size_t i = 0; i < outputs_.size(); ++i) {
        if (outputs_[i].has_parts()) parts[i].push_back(results[outputs_[i].inner]);
      }
      goes_on = !goes_on_ || integer_in(host, body_->results[*goes_on_]) != 0;
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      assign(host, outputs_[i].outer, {outcome(outputs_[i], results, std::move(parts[i]))});
    }
  }

 private:
  int64_t most_turns(Host& host) const {
    int64_t turns = limit_ == kNoSlot ? -1 : integer_in(host, limit_);
    if (turns < 0) turns = std::numeric_limits<int64_t>::max();
    for (const Passage& input : inputs_) {
      if (input.has_parts()) turns = std::min(turns, input.part_count(array_in(host, input.outer)));
    }
    return turns;
  }

  void prepare(Host& host, int64_t turn, const std::vector<Tensor>& results,
               std::vector<Variable>& arguments) const {
    const auto give = [&](size_t index, const Tensor& tensor) {
      arguments[index] = {tensor, fixed_axes_of(parameters_[index].get_partial_shape())};
    };
    for (const auto& [result, parameter] : back_edges_) {
      give(parameter, turn == 0 ? arguments[parameter].tensor : results[result]);
    }
    for (const Passage& input : inputs_) {
      if (input.has_parts()) give(input.inner, input.part_of(host[input.outer].tensor, turn));
    }
    if (!counter_) return;
    const Port& port = parameters_[*counter_];
    const Shape shape(port.get_partial_shape().size(), 1);
    give(*counter_, convert(make_tensor<int64_t>(shape, {turn}), port.get_element_type()));
  }

  Tensor outcome(const Passage& output, const std::vector<Tensor>& results,
                 std::vector<Tensor> parts) const {
    if (output.stride < 0) std::ranges::reverse(parts);
    if (!parts.empty()) return concatenate(parts, output.axis);
    if (!output.has_parts() && results[output.inner]) return results[output.inner];
    // Of a body that never ran, there is only what the file declares.
    const Port& declared = body_->declared_results[output.inner];
    Shape shape = declared.get_partial_shape().get_min_shape();
    if (shape.empty()) shape = {0};
    shape[output.has_parts() ? resolve_axis(output.axis, std::ssize(shape)) : 0] = 0;
    return {declared.get_element_type(), shape};
  }

  std::shared_ptr<const Body> body_;
  std::vector<Port> parameters_;
  std::vector<Passage> inputs_;
  std::vector<Passage> outputs_;
  Slot limit_;
  Slot condition_;
  std::optional<size_t> counter_;
  std::optional<size_t> goes_on_;
  /// From a result to a parameter.
  std::vector<std::pair<size_t, size_t>> back_edges_;
};

constexpr HostOperator kLoopLayerTable[] = {
    {"Loop", [](const HostNode& node) { node.instruction.execute = Iteration(node, true); }},
    {"TensorIterator",
     [](const HostNode& node) { node.instruction.execute = Iteration(node, false); }},
};

}  // namespace

}  // namespace ferrule::onnx::openvino

constexpr std::span<const ferrule::onnx::HostOperator> ferrule::onnx::kLoopLayers =
    openvino::kLoopLayerTable;
