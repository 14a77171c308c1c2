#include "ops/linear_attention.hpp"

#include <algorithm>

#include "base/checkpoints.hpp"
#include "ops/expected_tensor.hpp"

namespace ferrule::ops {
namespace {

enum Input : uint8_t { kQueries, kKeys, kValues, kState, kDecay, kRate };

void add_multiple(float factor, const float* row, int64_t width, float* sums) {
  for (int64_t i = 0; i < width; ++i) sums[i] += factor * row[i];
}

// What `array` has for a token, at the head that stands for `head` of `heads`.
float* vector_at(const Array& array, int64_t token, int64_t head, int64_t heads) {
  const int64_t own_heads = array.shape[2];
  return array.data<float>() +
         (token * own_heads + head * own_heads / heads) * array.size(3, array.rank());
}

}  // namespace

std::vector<ValueInfo> LinearAttention::infer(Inputs inputs) const {
  const Dims &queries = inputs[kQueries].shape, &values = inputs[kValues].shape;
  const Dim &batch = queries[0], &tokens = queries[1], &depth = queries[3];
  const Dim &heads = values[2], &width = values[3], &decay_depth = inputs[kDecay].shape[3];
  const auto expect = [&](Input input, const Dims& shape, std::string_view what) {
    require_tensor(inputs[input], element::f32, shape, what);
  };
  expect(kQueries, queries, "the queries");
  expect(kKeys, {batch, tokens, inputs[kKeys].shape[2], depth}, "the keys");
  expect(kValues, {batch, tokens, heads, width}, "the values");
  expect(kState, {batch, heads, depth, width}, "the state");
  expect(kDecay, {batch, tokens, heads, may_equal(decay_depth, 1) ? decay_depth : depth},
         "the decay");
  expect(kRate, {batch, tokens, heads}, "the rate");

  std::vector<ValueInfo> outputs{{element::f32, {batch, tokens, max(queries[2], heads), width}},
                                 {element::f32, {batch, heads, depth, width}}};
  if (gives_every_state) outputs.push_back({element::f32, {batch, tokens, heads, depth, width}});
  return outputs;
}

void LinearAttention::evaluate(Arrays inputs, Arrays outputs) const {
  const Array& states = outputs[1];
  const int64_t heads = states.shape[1], depth = states.shape[2], width = states.shape[3];
  const int64_t tokens = outputs[0].shape[1], readers = outputs[0].shape[2];
  const int64_t decay_step = inputs[kDecay].shape[3] == 1 ? 0 : 1;
  std::copy_n(inputs[kState].data<float>(), states.size(), states.data<float>());
  std::fill_n(outputs[0].data<float>(), outputs[0].size(), 0.0F);
  std::vector<float> update(width);

  const auto write = [&](float* state, int64_t token, int64_t head) {
    const auto own = [&](Input input) { return vector_at(inputs[input], token, head, heads); };
    const float *key = own(kKeys), *decay = own(kDecay), rate = *own(kRate);
    std::copy_n(own(kValues), width, update.begin());
    for (int64_t i = 0; i < depth; ++i) {
      const float factor = decay[i * decay_step];
      for (float& x : std::span(state + i * width, width)) x *= factor;
      if (corrects) add_multiple(-key[i], state + i * width, width, update.data());
    }
    for (int64_t i = 0; i < depth; ++i) {
      add_multiple(rate * key[i], update.data(), width, state + i * width);
    }
  };
  const auto read = [&](const float* state, int64_t token, int64_t reader) {
    const float* query = vector_at(inputs[kQueries], token, reader, readers);
    float* output = vector_at(outputs[0], token, reader, readers);
    for (int64_t i = 0; i < depth; ++i) add_multiple(query[i], state + i * width, width, output);
  };

  Checkpoints checkpoints;
  for (int64_t index = 0; index < states.size(0, 2); ++index) {
    const auto [row, head] = std::div(index, heads);
    float* state = states.data<float>() + index * depth * width;
    for (int64_t token = row * tokens; token < (row + 1) * tokens; ++token) {
      checkpoints.before(depth * width);
      write(state, token, head);
      for (int64_t i = 0; i < readers / heads; ++i)
        read(state, token, head * (readers / heads) + i);
      if (gives_every_state) {
        std::copy_n(state, depth * width, vector_at(outputs[2], token, head, heads));
      }
    }
  }
}

}  // namespace ferrule::ops
