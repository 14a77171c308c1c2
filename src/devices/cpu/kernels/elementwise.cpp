#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

/// Calls `body(read)`, where `read(lanes, row, column)` gives a vector of `source`.
HWY_INLINE void with_reader(Source source, auto body) {
  const float* data = source.data;
  const int64_t stride = source.stride;
  if (source.repeats) {
    body([=](auto, int64_t row, int64_t) FERRULE_INLINE { return splat(data[row * stride]); });
  } else {
    body([=](auto lanes, int64_t row, int64_t column)
             FERRULE_INLINE { return lanes.load(data + row * stride + column); });
  }
}

/// One long row in the place of several, if they follow one another in every operand.
Extent joined(Extent extent, std::initializer_list<Source> operands) {
  const auto continues = [&](const Source& x) {
    return x.stride == (x.repeats ? 0 : extent.columns);
  };
  return std::ranges::all_of(operands, continues) ? Extent{1, extent.rows * extent.columns}
                                                  : extent;
}

HWY_INLINE void fill_rows(Target output, Extent extent, auto value_at) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    fill(output.at(row, 0).data, extent.columns,
         [&](auto lanes, int64_t column) FERRULE_INLINE { return value_at(lanes, row, column); });
  }
}

HWY_NOINLINE void map(Source x, Target output, Extent extent, auto function) {
  with_reader(x, [&](auto read) FERRULE_INLINE {
    fill_rows(output, extent, [&](auto... at) FERRULE_INLINE { return function(read(at...)); });
  });
}

HWY_NOINLINE void zip(Source a, Source b, Target output, Extent extent, auto function) {
  with_reader(a, [&](auto read_a) FERRULE_INLINE {
    with_reader(b, [&](auto read_b) FERRULE_INLINE {
      fill_rows(output, extent,
                [&](auto... at) FERRULE_INLINE { return function(read_a(at...), read_b(at...)); });
    });
  });
}

}  // namespace

void SimdKernels::unary(const ops::Unary& op, Source x, Target output, Extent extent) const {
  using Kind = ops::Unary::Kind;
  extent = joined(extent, {x, output});
  const auto apply = [&](auto function) { map(x, output, extent, function); };
  const float alpha = op.alpha, beta = op.beta;
  switch (op.kind) {
    case Kind::abs: return apply([](Vec v) FERRULE_INLINE { return hn::Abs(v); });
    case Kind::negate: return apply([](Vec v) FERRULE_INLINE { return hn::Neg(v); });
    case Kind::clip: return apply([=](Vec v) FERRULE_INLINE { return clamp(v, alpha, beta); });
    case Kind::ceil: return apply([](Vec v) FERRULE_INLINE { return hn::Ceil(v); });
    case Kind::floor: return apply([](Vec v) FERRULE_INLINE { return hn::Floor(v); });
    case Kind::round: return apply([](Vec v) FERRULE_INLINE { return hn::Round(v); });
    case Kind::sqrt: return apply([](Vec v) FERRULE_INLINE { return hn::Sqrt(v); });
    case Kind::erf: return apply([](Vec v) FERRULE_INLINE { return erf(v); });
    case Kind::exp: return apply([](Vec v) FERRULE_INLINE { return exp(v); });
    case Kind::log: return apply([](Vec v) FERRULE_INLINE { return log(v); });
    case Kind::softplus: return apply([](Vec v) FERRULE_INLINE { return softplus(v); });
    case Kind::sin: return apply([](Vec v) FERRULE_INLINE { return sine<0>(v); });
    case Kind::cos: return apply([](Vec v) FERRULE_INLINE { return sine<1>(v); });
    case Kind::atan: return apply([](Vec v) FERRULE_INLINE { return atan(v); });
    case Kind::elu: return apply([=](Vec v) FERRULE_INLINE { return elu(v, alpha); });
    case Kind::tanh: return apply([](Vec v) FERRULE_INLINE { return tanh(v); });
    case Kind::gelu: return apply([](Vec v) FERRULE_INLINE { return gelu(v); });
    case Kind::gelu_tanh: return apply([](Vec v) FERRULE_INLINE { return gelu_tanh(v); });
    case Kind::sigmoid:
      return apply([](Vec v) FERRULE_INLINE { return times_sigmoid(splat(1), v); });
    case Kind::silu: return apply([](Vec v) FERRULE_INLINE { return times_sigmoid(v, v); });
    case Kind::hard_sigmoid:
      return apply([=](Vec v) FERRULE_INLINE { return clamp(polynomial(v, beta, alpha), 0, 1); });
    case Kind::hard_swish: return apply([](Vec v) FERRULE_INLINE { return hard_swish(v); });
    case Kind::leaky_relu:
      return apply(
          [=](Vec v) FERRULE_INLINE { return hn::IfThenElse(v < splat(0), v * splat(alpha), v); });
    default: std::abort();  // `has_kernel` says no
  }
}

void SimdKernels::scale_columns(Target x, Extent extent, const float* factors,
                                const float* terms) const {
  if (terms == nullptr) return binary({ops::Binary::Kind::multiply}, x, {factors, 0}, x, extent);
  fill_rows(x, extent, [&](auto lanes, int64_t row, int64_t column) FERRULE_INLINE {
    return hn::MulAdd(lanes.load(x.at(row, column).data), lanes.load(factors + column),
                      lanes.load(terms + column));
  });
}

void SimdKernels::binary(const ops::Binary& op, Source a, Source b, Target output,
                         Extent extent) const {
  using Kind = ops::Binary::Kind;
  extent = joined(extent, {a, b, output});
  const auto apply = [&](auto function) { zip(a, b, output, extent, function); };
  switch (op.kind) {
    case Kind::add: return apply([](Vec u, Vec v) FERRULE_INLINE { return u + v; });
    case Kind::subtract: return apply([](Vec u, Vec v) FERRULE_INLINE { return u - v; });
    case Kind::multiply: return apply([](Vec u, Vec v) FERRULE_INLINE { return u * v; });
    case Kind::divide: return apply([](Vec u, Vec v) FERRULE_INLINE { return u / v; });
    case Kind::min: return apply([](Vec u, Vec v) FERRULE_INLINE { return minimum(u, v); });
    case Kind::max: return apply([](Vec u, Vec v) FERRULE_INLINE { return maximum(u, v); });
    default: std::abort();  // `has_kernel` says no
  }
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
