#include "ops/cache_update.hpp"

#include <algorithm>

#include "ops/checks.hpp"
#include "ops/expected_tensor.hpp"

namespace ferrule::ops {

ValueInfo CacheUpdate::infer(Inputs inputs) const {
  const ValueInfo &cache = inputs[0], &entries = inputs[1];
  require(axis > 0, "the entries of a cache cannot lie along its batch axis");
  require_axis(axis, cache);
  require_axis(axis, entries);
  Dims shape = cache.shape;
  shape[axis] = entries.shape[axis];
  require_tensor(entries, cache.type, shape, "the new entries");
  require_tensor(inputs[2], element::i64, {shape[0]}, "the positions to write at");

  // Of two lengths that have to be equal, the entries' is the one that their users have too.
  shape = entries.shape;
  shape[axis] = inputs[3].contents ? inputs[3].contents->front() : Dim::unknown();
  const Dim spare = shape[axis] - entries.shape[axis];
  require(!spare.is_constant() || spare.value() >= 0, "the entries {} do not fit in a cache of {}",
          entries.shape, shape);
  require(mode == Mode::append || may_equal(shape[axis], cache.shape[axis]),
          "the cache {} cannot become {}", cache.shape, shape);
  return {cache.type, std::move(shape)};
}

void CacheUpdate::check_start(int64_t start, int64_t old_length, int64_t count, int64_t length) {
  const int64_t latest = std::min(old_length, length - count);
  require(start >= 0 && start <= latest,
          "expected the new entries of a cache to start from 0 to {}, found {}", latest, start);
}

void CacheUpdate::evaluate(Arrays inputs, Arrays outputs) const {
  const Array &cache = inputs[0], &entries = inputs[1], &result = outputs[0];
  const int64_t old_length = cache.shape[axis], count = entries.shape[axis];
  const int64_t length = result.shape[axis], lanes = result.size(1, axis);
  const int64_t bytes = result.size(axis + 1, result.rank()) * element_size(result.type);

  for (int64_t row = 0; row < result.shape[0]; ++row) {
    int64_t start = inputs[2].data<int64_t>()[row];
    if (mode == Mode::wrap) {
      start = (start % length + length) % length;
    } else {
      check_start(start, old_length, count, length);
    }
    const int64_t fitting = std::min(count, length - start), end = start + fitting;
    for (int64_t lane = row * lanes; lane < (row + 1) * lanes; ++lane) {
      const char* old = cache.data<char>() + lane * old_length * bytes;
      const char* fresh = entries.data<char>() + lane * count * bytes;
      char* target = result.data<char>() + lane * length * bytes;
      std::copy_n(old, start * bytes, target);
      std::copy_n(fresh, fitting * bytes, target + start * bytes);
      std::copy_n(fresh + fitting * bytes, (count - fitting) * bytes, target);
      if (mode == Mode::append) {
        std::fill(target + end * bytes, target + length * bytes, 0);
      } else {
        std::copy(old + end * bytes, old + length * bytes, target + end * bytes);
      }
    }
  }
}

}  // namespace ferrule::ops
