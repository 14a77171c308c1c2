#include "devices/cpu/products/multiplier.hpp"

#include <cmath>
#include <cstring>

#include "devices/cpu/unpackers.hpp"

namespace ferrule::cpu {
namespace {

// Whether weights with these mean squares can do with another layer's factors. The worst case is an
// input that is all in the channel which they magnify most, against the weights' new norm.
bool factors_suit(std::span<const float> factors, std::span<const double> mean_squares) {
  constexpr double most_growth_of_error = 4;  // a layer's own factors come to nearly 2
  double most_magnified = 0, norm = 0;
  for (size_t k = 0; k < factors.size(); ++k) {
    const double square = mean_squares[k] / (double{factors[k]} * factors[k]);
    most_magnified = std::max(most_magnified, 1 / square);
    norm += square / static_cast<double>(factors.size());
  }
  // Far from 1, scaling the weights could leave the range of a float.
  return std::sqrt(most_magnified * norm) <= most_growth_of_error && std::abs(std::log2(norm)) < 20;
}

// Scaling has no arithmetic to hide its loads behind, so the block before it fetches them. On Zen 5
// that saves 5% of ResNet-50 at batch 8.
std::span<const float> rows_after(const Rows& rows) {
  const float* end = rows.starts[rows.count - 1] + rows.segment_depth;
  const int64_t size = rows.count * rows.segment_depth;
  const bool are_adjacent = rows.segments == 1 && rows.starts[0] + size == end;
  return {end, static_cast<size_t>(are_adjacent ? size : 0)};
}

// An unpacker's parameters are the lanes.
ScaledForm scaled_form_for(const Shape& parameters) {
  const View matrix = view_after(parameters, 1);
  return {
      {&kernels_with(parameters[0])}, Arithmetic::paired_f32, matrix.size() / matrix.shape.back()};
}

void unpack_scaled_panels(const Shape& parameters, const std::byte* packed, void* weight) {
  const ScaledForm form = scaled_form_for(parameters);
  const auto* factors = reinterpret_cast<const float*>(packed);
  form.unpack(view_after(parameters, 1), factors, factors + form.factors_size(),
              static_cast<float*>(weight));
}

std::optional<int64_t> bytes_of_scaled_panels(const Shape& parameters, element::Type type) {
  if (type != element::f32) return std::nullopt;
  const ScaledForm form = scaled_form_for(parameters);
  const int64_t columns = view_after(parameters, 1).shape.back();
  return (form.factors_size() + form.packed_size(columns)) * kFloatBytes;
}

}  // namespace

bool are_dense(const Tensor& weights) {
  if (!weights || weights.get_element_type() != element::f32) return false;
  const View view = view_of(weights);
  if (!view.is_compact()) return false;
  const WeightSummary summary = summary_of(weights);
  return 2 * summary.zeros < view.size() && !summary.has_huge;
}

const Unpacker kScaledPanelUnpacker{"scaled panels", unpack_scaled_panels, 1,
                                    bytes_of_scaled_panels};

Multiplier::Multiplier(const Planning& planning, Operand source, const View& matrices,
                       size_t batch_axes, bool is_dense)
    : hardware_(planning.hardware),
      source_(std::move(source)),
      matrix_(matrices.axes(batch_axes, matrices.rank())),
      packing_(planning, matrices, batch_axes) {
  if (!is_dense || !source_.weight || matrices.size() != matrix_.size()) return;
  const int64_t columns = matrix_.shape.back(), depth = matrix_.size() / columns;
  const Arithmetic arithmetic = choose_arithmetic(hardware_, depth, columns);
  if (arithmetic != Arithmetic::f32) scaled_.emplace(hardware_, arithmetic, depth);
}

std::string_view Multiplier::name(std::string_view plain, std::string_view paired,
                                  std::string_view int16) const {
  return name_for(scaled_, plain, paired, int16);
}

// The channels' factors, and then the panels.
Operand Multiplier::plan(const Planning& planning, std::vector<float>* common_factors) const {
  if (!scaled_) return packing_.plan(planning, source_);
  const size_t last = matrix_.rank() - 1;
  const int64_t columns = matrix_.shape[last], width = panel_width();
  const int64_t lanes = hardware_.kernels->lanes;
  const auto pack = [&](void* memory) {
    Team& team = planning.steps.team();
    const Tensor weights = on_loan(source_.weight);
    const float* elements = weights.data<float>();
    auto* factors = static_cast<float*>(memory);
    const std::vector<double> squares = mean_squares(*hardware_.kernels, team, matrix_, elements);
    scaled_->find_factors(squares, factors);
    if (common_factors != nullptr) {
      if (common_factors->empty()) common_factors->assign(factors, factors + squares.size());
      if (factors_suit(*common_factors, squares)) std::ranges::copy(*common_factors, factors);
    }
    const int64_t tasks = std::min<int64_t>(2 * team.size(), ceil_div(columns, width));
    std::atomic<bool> is_exact = true;
    team.for_each(tasks, [&](int64_t task, int /*thread*/) {
      const Interval own = even_part(columns, tasks, task, width);
      if (!scaled_->pack(matrix_.sliced(last, 0, own.size()),
                         elements + own.begin * matrix_.strides[last], factors,
                         factors + scaled_->factors_size() + scaled_->packed_size(own.begin))) {
        is_exact = false;
      }
    });
    if (is_exact) {
      planning.steps.stand_in_for(source_.weight, kScaledPanelUnpacker,
                                  followed_by_view({lanes}, matrix_));
    }
  };
  const Shape form = followed_by_view({lanes, static_cast<int64_t>(arithmetic())}, matrix_);
  return planning.steps.prepared(
      source_.weight, {kScaledPanelUnpacker.name, form},
      View::dense({scaled_->factors_size() + scaled_->packed_size(columns)}), pack);
}

bool Multiplier::prepares_as(const Multiplier& other, const float* packed,
                             const float* other_packed) const {
  return arithmetic() == other.arithmetic() &&
         (!scaled_ || packed == other_packed ||
          std::memcmp(packed, other_packed, scaled_->factors_size() * kFloatBytes) == 0);
}

int64_t Multiplier::scratch_bytes(int64_t rows) const {
  return scaled_ ? (table_size(rows) + rows * scaled_->row_stride()) * kFloatBytes : 0;
}

Multiplier::Left Multiplier::prepare(const Rows& rows, const float* packed, float* scratch) const {
  if (!scaled_) return {rows};
  const Target scaled{scratch + table_size(rows.count), scaled_->row_stride()};
  if (!scaled_->scale(rows, packed, scaled)) return {rows};
  const bool weights_stay =
      scaled_->packed_size(matrix_.shape.back()) * kFloatBytes <= hardware_.level2_bytes / 2;
  return {rows_of(scaled, {rows.count, 0}, reinterpret_cast<const float**>(scratch)), true,
          weights_stay ? rows_after(rows) : std::span<const float>()};
}

void Multiplier::multiply(const Left& left, const float* packed, Interval columns,
                          const Destination& destination, int64_t matrix) const {
  if (!scaled_) {
    return cpu::multiply(hardware_, left.rows, packing_.panels(packed, matrix), columns,
                         destination);
  }
  const size_t last = matrix_.rank() - 1;
  if (left.is_scaled) {
    return scaled_->multiply(left.rows, packed + scaled_->factors_size(), matrix_.shape[last],
                             columns, destination, left.upcoming);
  }
  // Infinities and the ends of the range are too rare to keep plain panels for. The first of them
  // brings the weight back.
  const Kernels& kernels = *hardware_.kernels;
  const Tensor plain(element::f32, {matrix_.axes(0, last).size(), kernels.panel_width});
  for (int64_t first = columns.begin; first < columns.end; first += kernels.panel_width) {
    const int64_t count = std::min(kernels.panel_width, columns.end - first);
    const Packer packer(matrix_.sliced(last, 0, count), kernels);
    packer.pack(source_.weight.data<float>() + first * matrix_.strides[last], plain.data<float>());
    cpu::multiply(hardware_, left.rows, packer.panels(plain.data<float>()), {0, count},
                  destination.at(0, first));
  }
}

}  // namespace ferrule::cpu
