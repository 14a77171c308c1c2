#include "ops/coupling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ferrule::ops {
namespace {

// Minimises p'Qp over the p that sum to 1, one coordinate at a time.
class Solver {
 public:
  explicit Solver(int64_t classes)
      : classes_(classes), q_(classes * classes), p_(classes), gradient_(classes) {}

  const std::vector<double>& solve(const float* chances) {
    set_objective(chances);
    const double uniform = 1 / static_cast<double>(classes_), tolerance = 0.005 * uniform;
    std::ranges::fill(p_, uniform);
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      for (int64_t i = 0; i < classes_; ++i) gradient_[i] = dot_with_p(&q_[i * classes_]);
      value_ = dot_with_p(gradient_.data());
      // At the minimum, every element of Qp is p'Qp.
      const auto is_settled = [&](double slope) { return std::abs(slope - value_) < tolerance; };
      if (std::ranges::all_of(gradient_, is_settled)) break;
      for (int64_t i = 0; i < classes_; ++i) improve(i);
    }
    return p_;
  }

 private:
  static constexpr int kMostSweeps = 100;

  double dot_with_p(const double* vector) const {
    return std::inner_product(p_.begin(), p_.end(), vector, 0.0);
  }

  // p'Qp sums, over the pairs, the square of p[i] chance(j, i) - p[j] chance(i, j).
  void set_objective(const float* chances) {
    const auto chance = [&](int64_t winner, int64_t loser) -> double {
      return chances[winner * (classes_ - 1) + loser - (loser > winner)];
    };
    for (int64_t i = 0; i < classes_; ++i) {
      double diagonal = 0;
      for (int64_t j = 0; j < classes_; ++j) {
        if (j == i) continue;
        q_[i * classes_ + j] = -chance(i, j) * chance(j, i);
        diagonal += chance(j, i) * chance(j, i);
      }
      q_[i * classes_ + i] = diagonal;
    }
  }

  // Moves one probability, and scales them all back to a sum of 1.
  void improve(int64_t i) {
    const double* row = &q_[i * classes_];
    const double step = (value_ - gradient_[i]) / row[i], scale = 1 / (1 + step);
    value_ = (value_ + step * (step * row[i] + 2 * gradient_[i])) * scale * scale;
    p_[i] += step;
    for (int64_t j = 0; j < classes_; ++j) {
      gradient_[j] = (gradient_[j] + step * row[j]) * scale;
      p_[j] *= scale;
    }
  }

  int64_t classes_;
  std::vector<double> q_;
  std::vector<double> p_;
  std::vector<double> gradient_;  // Qp
  double value_ = 0;              // p'Qp
};

}  // namespace

ValueInfo PairwiseCoupling::infer(Inputs inputs) const {
  const Dims& shape = inputs[0].shape;
  require(inputs[0].type == element::f32 && shape.size() == 3 && may_equal(shape[1], shape[2] + 1),
          "expected f32 [rows, classes, classes - 1], found {} {}", inputs[0].type, shape);
  return {element::f32, {shape[0], shape[1]}};
}

void PairwiseCoupling::evaluate(Arrays inputs, Arrays outputs) const {
  const int64_t rows = outputs[0].shape[0], classes = outputs[0].shape[1];
  Solver solver(classes);
  for (int64_t row = 0; row < rows; ++row) {
    std::ranges::copy(solver.solve(inputs[0].data<float>() + row * classes * (classes - 1)),
                      outputs[0].data<float>() + row * classes);
  }
}

}  // namespace ferrule::ops
