#include "formats/onnx/operators/idioms.hpp"

#include "ops/generation.hpp"
#include "ops/indexing.hpp"

namespace ferrule::onnx {

Value size_of(Value x, int64_t first, int64_t last) {
  return reduce(ReduceKind::product, lengths_of(x, first, last), {0});
}

Value merge_axes(Value x, int64_t first, int64_t last) {
  if (last == first + 1) return x;
  const Values lengths{lengths_of(x, 0, first), size_of(x, first, last),
                       lengths_of(x, last, x.rank())};
  return reshape(x, concat(lengths, 0));
}

Value per_channel(Value vector, Value x) {
  require(x.rank() >= 2 && vector.rank() == 1 && may_equal(vector.shape()[0], x.shape()[1]),
          "expected one number for each channel of {}, found {}", x.shape(), vector.shape());
  Shape shape(x.rank() - 1, 1);
  shape[0] = -1;
  return reshape(vector, shape);
}

Value count_to(Value count) {
  return count.graph().add(ops::Range{},
                           {scalar_like(count, 0), as_scalar(count), scalar_like(count, 1)});
}

Value pick(Value vector, const std::vector<int64_t>& positions) {
  return vector.graph().add(ops::Gather{0}, {vector, integers(vector.graph(), positions)});
}

Value replace_at(Value base, const std::vector<int64_t>& positions, Value updates) {
  require(updates.rank() == 1 && may_equal(updates.shape()[0], std::ssize(positions)),
          "expected {} numbers for the axes, found {}", positions.size(), updates.shape());
  // A Gather, unlike a Scatter, carries symbolic lengths along.
  const int64_t size = base.shape()[0].value();
  std::vector<int64_t> sources = all_axes(size);
  for (int64_t i = 0; i < std::ssize(positions); ++i) sources[positions[i]] = size + i;
  return pick(concat({base, updates}, 0), sources);
}

}  // namespace ferrule::onnx
