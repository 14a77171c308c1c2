// Attention for a few queries. Its time is that of reading the keys and values, so they are read
// once, where they lie, for all the heads of queries that share them.
#include "devices/cpu/steps/decoding.hpp"

#include <numeric>

#include "base/strided_copy.hpp"
#include "devices/cpu/kernels/decoder.hpp"
#include "ops/cache_update.hpp"
#include "ops/views.hpp"
#include "passes/unit_axes.hpp"

namespace ferrule::cpu {
namespace {

// Past this many for each head, it pays to pack the keys and give each query a lane.
constexpr int64_t kMostDecodedQueries = 4;

/// Inputs: those of `attention`, but the keys are [..., keys, depth], as the values are.
struct CacheAttention {
  static constexpr std::string_view name = ops::Attention::name;
  ops::Attention attention;
  /// Both lack the axis before the keys', along which they broadcast.
  bool is_grouped;

  /// The keys or the values, which are input 1 or 2, as `attention` takes them.
  template <class List>
  List arranged(size_t input, List axes, int64_t added) const {
    if (is_grouped) axes.insert(axes.end() - 2, added);
    if (input == 1) std::swap(axes.back(), axes.end()[-2]);
    return axes;
  }
  /// Calls `body` with what `attention` would be given.
  auto with_own_inputs(Inputs inputs, auto body) const {
    const std::array<ValueInfo, 2> cache{{{inputs[1].type, arranged(1, inputs[1].shape, 1)},
                                          {inputs[2].type, arranged(2, inputs[2].shape, 1)}}};
    SmallVector<const ValueInfo*, 5> own{&inputs[0], cache.data(), &cache[1]};
    while (own.size() < inputs.size()) own.push_back(&inputs[own.size()]);
    return body(Inputs(own));
  }
  ValueInfo infer(Inputs inputs) const {
    return with_own_inputs(inputs, [&](Inputs own) { return attention.infer(own); });
  }
  int64_t flops(Inputs inputs, const Shape& output) const {
    return with_own_inputs(inputs, [&](Inputs own) { return attention.flops(own, output); });
  }
  bool operator==(const CacheAttention&) const = default;
};

Value before_grouping(Value x) { return without_unit_axis(x, x.rank() - 3); }

Value before_transposing(Value x) {
  const auto* op = x.op<ops::Transpose>();
  if (op == nullptr || x.rank() < 2) return {};
  return op->permutation == ending_with(x.rank() - 2, all_axes(x.rank())) ? x.input(0) : Value();
}

/// The work of one step. A head is a matrix of keys and one of values, with all their queries.
class FewQueries {
 public:
  /// The step's operands. The masks are optional, and the booleans come last.
  enum Role : uint8_t { kQuery, kKey, kValue, kResult, kSoftmaxes, kFirstMask };

  /// `views` has those of all but the softmaxes, as [heads..., queries or keys, features or keys].
  FewQueries(const Planning& planning, const ops::Attention& op, std::span<const View> views,
             bool has_addend)
      : kernels_(&planning.hardware.kernels->decoder()),
        op_(op),
        head_axes_(count_head_axes(views)),
        heads_(loop_over(views, 0, head_axes_)),
        queries_(loop_over_queries(views, head_axes_)),
        keys_(views[kKey].shape.end()[-2]),
        depth_(views[kKey].shape.back()),
        width_(views[kValue].shape.back()),
        key_stride_(views[kKey].strides.end()[-2]),
        value_stride_(views[kValue].strides.end()[-2]),
        has_addend_(has_addend),
        has_visible_(views.size() > kSoftmaxes + (has_addend ? 1U : 0U)) {
    // Each query's arithmetic takes about half as long as reading the keys and values does.
    const int64_t floats = heads_.size() * keys_ * (depth_ + width_) * (2 + queries_.size()) / 2;
    const int64_t wanted = std::min<int64_t>(planning.tasks_for(Hardware::cycles_to_stream(floats)),
                                             planning.steps.threads());
    // Whole heads need no joining, but they have to come out even.
    head_parts_ = heads_.size() >= 8 * wanted ? wanted : std::gcd(heads_.size(), wanted);
    key_parts_ = std::min(wanted / head_parts_, ceil_div(keys_, kLineFloats));
    joining_tasks_ = planning.tasks_for(Hardware::cycles_to_stream(softmax_floats()));
  }

  int64_t softmax_floats() const {
    return key_parts_ * heads_.size() * queries_.size() * softmax_stride();
  }

  void run(const Frame& frame) const {
    frame.team.for_each(head_parts_ * key_parts_, [&](int64_t task, int /*thread*/) {
      const Interval heads = even_part(heads_.size(), head_parts_, task / key_parts_);
      attend(frame, heads, task % key_parts_);
      if (key_parts_ == 1) join(frame, heads);
    });
    if (key_parts_ == 1) return;
    const int64_t tasks = std::min(joining_tasks_, heads_.size());
    frame.team.for_each(tasks, [&](int64_t task, int /*thread*/) {
      join(frame, even_part(heads_.size(), tasks, task));
    });
  }

 private:
  using Offsets = StridedLoop::Offsets;
  struct Query {
    const float* features;
    float* result;
    const float* addend;
    const uint8_t* visible;
  };

  // The axes after these, if any, are groups of queries that share keys and values.
  static size_t count_head_axes(std::span<const View> views) {
    size_t count = views[kKey].rank() - 2;
    while (count > 0 && views[kKey].strides[count - 1] == 0 &&
           views[kValue].strides[count - 1] == 0) {
      --count;
    }
    return count;
  }
  static StridedLoop loop_over(std::span<const View> views, size_t first, size_t last) {
    SmallVector<View, 6> parts;
    for (const View& view : views) parts.push_back(view.axes(first, last));
    return StridedLoop(parts);
  }
  static StridedLoop loop_over_queries(std::span<const View> views, size_t head_axes) {
    SmallVector<View, 6> own(views.begin(), views.end());
    own[kKey] = own[kValue] = views[kQuery];  // their offsets here mean nothing
    return loop_over(own, head_axes, views[kQuery].rank() - 1);
  }

  int64_t softmax_stride() const { return kLineFloats + round_up(width_, kLineFloats); }
  RunningSoftmax& softmax(const Frame& frame, int64_t part, int64_t head, int64_t query) const {
    const int64_t index = (part * heads_.size() + head) * queries_.size() + query;
    return *reinterpret_cast<RunningSoftmax*>(frame.data(kSoftmaxes) + index * softmax_stride());
  }
  Source keys_of(const Frame& frame, const Offsets& head) const {
    return {frame.data(kKey) + head[kKey], key_stride_};
  }
  Source values_of(const Frame& frame, const Offsets& head) const {
    return {frame.data(kValue) + head[kValue], value_stride_};
  }

  /// Calls `body(number, query)` for each of a head's, with its masks from this key on.
  void for_each_query(const Frame& frame, const Offsets& head, int64_t key, auto body) const {
    int64_t number = 0;
    queries_.for_each([&](const Offsets& own) {
      const auto mask = [&]<class T>(T /*type*/, size_t index) {
        return frame.data<T>(kFirstMask + index) + head[kSoftmaxes + index] +
               own[kSoftmaxes + index] + key;
      };
      body(number++, Query{frame.data(kQuery) + head[kQuery] + own[kQuery],
                           frame.data(kResult) + head[kResult] + own[kResult],
                           has_addend_ ? mask(float(), 0) : nullptr,
                           has_visible_ ? mask(uint8_t(), has_addend_ ? 1 : 0) : nullptr});
    });
  }

  // Block by block, and in each through the heads: the order in which a growing cache lies.
  void attend(const Frame& frame, Interval heads, int64_t part) const {
    const Interval keys = even_part(keys_, key_parts_, part, kLineFloats);
    const int64_t blocks = ceil_div(keys.size(), kDecodedKeys);
    const auto keys_in = [&](int64_t block) {
      const Interval own = even_part(keys.size(), blocks, std::min(block, blocks), kLineFloats);
      return Interval{keys.begin + own.begin, keys.begin + own.end};
    };
    Offsets next = heads_.offsets_at(heads.begin);
    for (int64_t block = 0; block < blocks; ++block) {
      const Interval own = keys_in(block);
      for (int64_t head = heads.begin; head < heads.end; ++head) {
        const bool is_last = head + 1 == heads.end;
        const Offsets here =
            std::exchange(next, heads_.offsets_at(is_last ? heads.begin : head + 1));
        const Interval upcoming = is_last ? keys_in(block + 1) : own;
        for_each_query(frame, here, own.begin, [&](int64_t number, const Query& query) {
          RunningSoftmax& running = softmax(frame, part, head, number);
          if (block == 0) {
            std::fill_n(&running.peak, softmax_stride(), 0.0F);
            running.peak = std::numeric_limits<float>::lowest();
          }
          const Interval share = even_part(upcoming.size(), queries_.size(), number);
          kernels_->attend(
              {op_, query.features, keys_of(frame, here).at(own.begin, 0),
               values_of(frame, here).at(own.begin, 0), own.size(), depth_, width_, query.addend,
               query.visible, running, keys_of(frame, next).at(upcoming.begin + share.begin, 0),
               values_of(frame, next).at(upcoming.begin + share.begin, 0), share.size()});
        });
      }
    }
  }

  void join(const Frame& frame, Interval heads) const {
    SmallVector<RunningSoftmax*, 8> parts(key_parts_);
    for (int64_t head = heads.begin; head < heads.end; ++head) {
      const Offsets offsets = heads_.offsets_at(head);
      for_each_query(frame, offsets, 0, [&](int64_t number, const Query& query) {
        for (int64_t i = 0; i < key_parts_; ++i) parts[i] = &softmax(frame, i, head, number);
        if (!(kernels_->join(parts, width_, query.result) > 0)) {
          attend_as_defined(query, keys_of(frame, offsets), values_of(frame, offsets));
        }
      });
    }
  }

  // For a query that sees no key, or meets a NaN. The operator has several rules for those.
  void attend_as_defined(const Query& query, Source keys, Source values) const {
    const auto array = [](element::Type type, const Shape& shape, const void* data) {
      return Array{type, shape, const_cast<void*>(data)};
    };
    const auto dense = [](Source rows, const View& view) {
      std::vector<float> elements(view.size());
      StridedCopy(element::f32, view, View::dense(view.shape)).run(rows.data, elements.data());
      return elements;
    };
    const View key_view{{depth_, keys_}, {1, keys.stride}};
    const View value_view{{keys_, width_}, {values.stride, 1}};
    const std::vector<float> dense_keys = dense(keys, key_view),
                             dense_values = dense(values, value_view);
    const Shape features{1, depth_}, scores{1, keys_}, result{1, width_};
    std::vector<Array> inputs{array(element::f32, features, query.features),
                              array(element::f32, key_view.shape, dense_keys.data()),
                              array(element::f32, value_view.shape, dense_values.data())};
    if (has_addend_) inputs.push_back(array(element::f32, scores, query.addend));
    if (has_visible_) inputs.push_back(array(element::boolean, scores, query.visible));
    op_.evaluate(inputs, std::array{array(element::f32, result, query.result)});
  }

  const DecoderKernels* kernels_;
  ops::Attention op_;
  size_t head_axes_;
  StridedLoop heads_;
  StridedLoop queries_;  // of one head
  int64_t keys_, depth_, width_;
  int64_t key_stride_, value_stride_;
  bool has_addend_, has_visible_;
  int64_t head_parts_, key_parts_, joining_tasks_;
};

bool has_few_queries(const NodeTask& node) {
  const auto is_empty = [](const Operand& input) { return input.view.size() == 0; };
  return node.outputs[0].type == element::f32 &&
         node.outputs[0].shape.end()[-2].value() <= kMostDecodedQueries &&
         std::ranges::none_of(node.inputs, is_empty);
}

Operand plan_few_queries(const Planning& planning, const ops::Attention& op, const NodeTask& node) {
  const Shape shape = node.output_shape();
  const int64_t queries = shape.end()[-2], depth = node.inputs[0].shape().back();
  const int64_t keys = node.inputs[2].shape().end()[-2];
  std::vector<Operand> operands;
  operands.reserve(node.inputs.size() + 2);
  SmallVector<View, 6> views;
  // Its rows have to be adjacent elements.
  const auto add = [&](const Operand& operand, int64_t rows, int64_t columns) {
    Shape own = operand.shape().empty() ? Shape{1} : operand.shape(), whole = shape;
    own.back() = whole.back() = columns;
    whole.end()[-2] = rows;
    const bool suits = own == operand.shape() && operand.view.strides.back() == 1;
    operands.push_back(suits ? operand
                             : planning.with_innermost(operand.with(operand.view.broadcast(own)),
                                                       std::ssize(own) - 1));
    views.push_back(operands.back().view.broadcast(whole));
  };
  const Operand& by_depth = node.inputs[1];
  const size_t rank = by_depth.view.rank();
  add(node.inputs[0], queries, depth);
  add(by_depth.with(by_depth.view.transposed(ending_with(int64_t(rank) - 2, all_axes(rank)))), keys,
      depth);
  add(node.inputs[2], keys, shape.back());
  // Laid out as the queries are, the heads join up again without a copy.
  const Axes order = ending_with(std::ssize(shape) - 1, views.front().order());
  add(planning.allocate(View::dense(shape, order)), queries, shape.back());
  for (const Operand& mask : node.inputs.subspan(3)) add(mask, queries, keys);

  const bool has_addend = node.inputs.size() > 3 && node.inputs[3].type != element::boolean;
  const FewQueries work(planning, op, views, has_addend);
  operands.insert(operands.begin() + FewQueries::kSoftmaxes,
                  planning.allocate(View::dense({work.softmax_floats()})));
  planning.steps.add_step("decoding", operands, [work](const Frame& frame) { work.run(frame); });
  return operands[FewQueries::kResult];
}

}  // namespace

Value read_cache_directly(Value root, const Uses& /*uses*/) {
  const auto* attention = root.op<ops::Attention>();
  if (attention == nullptr || root.type() != element::f32) return {};
  Values inputs = root.node().inputs;
  Value &keys = inputs[1], &values = inputs[2];
  keys = before_transposing(keys);
  if (!keys) return {};
  const bool is_grouped = before_grouping(keys) && before_grouping(values);
  if (is_grouped) keys = before_grouping(keys), values = before_grouping(values);
  if (!keys.is<ops::Concat, ops::CacheUpdate>()) return {};
  return root.graph().add(CacheAttention{*attention, is_grouped}, inputs);
}

std::vector<Operand> plan_decoding(const Planning& planning, const NodeTask& node) {
  if (const auto* op = node.op.as<ops::Attention>()) {
    if (!has_few_queries(node)) return {};
    return {plan_few_queries(planning, *op, node)};
  }
  const auto* op = node.op.as<CacheAttention>();
  if (op == nullptr) return {};
  std::vector<Operand> inputs(node.inputs.begin(), node.inputs.end());
  for (const size_t i : {1, 2}) {
    const View& view = inputs[i].view;
    inputs[i] = inputs[i].with({op->arranged(i, view.shape, 1), op->arranged(i, view.strides, 0)});
  }
  return op->with_own_inputs(node.infos, [&](Inputs infos) {
    return plan_node(planning, {op->attention, infos, inputs, node.outputs});
  });
}

}  // namespace ferrule::cpu
