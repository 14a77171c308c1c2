#pragma once

#include "devices/cpu/planners.hpp"
#include "devices/cpu/quantized/code_operators.hpp"

namespace ferrule::cpu {

/// DynamicQuantize, as a step or as the start of one.
class DynamicQuantizer {
 public:
  /// `reals` are dense in some order, which the codes have too.
  DynamicQuantizer(const Planning& planning, const Operand& reals);

  const std::vector<Operand>& operands() const { return operands_; }
  const Operand& codes() const { return operands_[kCodes]; }
  const Operand& scale() const { return operands_[kScale]; }
  const Operand& zero_point() const { return operands_[kZeroPoint]; }
  /// Its operands are the frame's, from `first` on.
  void run(const Frame& frame, size_t first) const;
  void add_step(StepBuilder& steps) const;

 private:
  enum : uint8_t { kReals, kCodes, kScale, kZeroPoint, kExtremes };

  const Kernels* kernels_;
  int64_t size_;
  int64_t tasks_;
  std::vector<Operand> operands_;
};

Operand plan_code_table(const Planning& planning, const CodeTable& table, const Operand& input);
Operand plan_code_map(const Planning& planning, const CodeMap& map, std::span<const Operand> inputs,
                      const Shape& shape);
Operand plan_integer_layer(const Planning& planning, const IntegerLayer& layer,
                           const NodeTask& node);

}  // namespace ferrule::cpu
