#pragma once

#include "devices/cpu/planners.hpp"

namespace ferrule::cpu {

/// Where a layer's result goes when it runs, as rows of channels, and what its epilogue needs.
struct Destination {
  Target output;
  const float* bias = nullptr;
  Source residual;
  Epilogue epilogue;
  /// As `PanelProduct` has it.
  bool is_cached = false;

  /// The part from this row and column on.
  Destination at(int64_t row, int64_t column) const {
    Destination part{output.at(row, column), bias, residual.at(row, column), epilogue, is_cached};
    for (const float** by_column : {&part.bias, &part.epilogue.factors, &part.epilogue.terms}) {
      if (*by_column != nullptr) *by_column += column;
    }
    return part;
  }
  /// The residual, if it comes before the activation.
  Source addend() const {
    return epilogue.residual == Epilogue::Residual::before_activation ? residual : Source();
  }
  /// The activation, if it is one that kernels apply in registers.
  Bounds bounds() const;
  /// For a kernel that takes no addend, and so has left the bounds too. There may be none.
  void add_and_bound(const Kernels& kernels, Extent block) const;
  /// Applies the rest of the epilogue to a block that has had its bias, addend and bounds.
  void finish(const Kernels& kernels, Extent block) const;
  /// Applies all of it, for a kernel that has done none.
  void apply_epilogue(const Kernels& kernels, Extent block) const;
};

/// Takes the residual out of an epilogue, with any activation that follows it, as a chain of the
/// result and the residual.
Chain take_residual(Epilogue& epilogue);

/// The output of a layer's step. Its axes are in some order, whose last is the channels, and its
/// rows of channels are evenly spaced.
class LayerOutput {
 public:
  LayerOutput(const Planning& planning, const Layer& layer, const Axes& order);

  const Operand& result() const { return operands_.front(); }
  /// Appends what it needs to a step's operands, and returns how to find the destination in a
  /// frame.
  auto bind(std::vector<Operand>& operands) const {
    const size_t first = operands.size();
    operands.insert(operands.end(), operands_.begin(), operands_.end());
    return [first, epilogue = epilogue_, stride = output_stride_,
            residual_stride = residual_stride_](const Frame& frame) {
      const size_t residual = first + (epilogue.has_bias ? 2 : 1);
      return Destination{{frame.data(first), stride},
                         epilogue.has_bias ? frame.data(first + 1) : nullptr,
                         {frame.data(residual), residual_stride},
                         epilogue};
    };
  }

  /// Adds the step, whose operands start with `inputs`, and returns the result.
  /// `run(frame, destination)` computes it.
  Operand add_step(std::string_view kernel, std::vector<Operand> inputs, auto run,
                   int64_t scratch_bytes = 0) const {
    const auto step = [run = std::move(run), destination = bind(inputs)](const Frame& frame) {
      run(frame, destination(frame));
    };
    steps_.add_step(kernel, inputs, step, scratch_bytes);
    steps_.credit_last_step(flops_);
    return result();
  }

 private:
  StepBuilder& steps_;
  Epilogue epilogue_;
  int64_t output_stride_;
  int64_t residual_stride_ = 0;
  int64_t flops_;
  std::vector<Operand> operands_;  // the result, then the bias and the residual that there are
};

}  // namespace ferrule::cpu
