// Recurrent layers. A step is a product with packed weights for each gate, then the cell.
#include "ops/recurrence.hpp"

#include "base/checkpoints.hpp"
#include "devices/cpu/products/packing.hpp"

namespace ferrule::cpu {
namespace {

using ops::Recurrence;
using Cell = Recurrence::Cell;
using Activations = std::vector<ops::Unary>;
using Kind = ops::Binary::Kind;

// With fewer rows, a tile has too few sums in flight to keep the multipliers busy.
constexpr int64_t kLeastSequences = 4;
// On Zen 3, an LSTM of 128 units and one sequence, which is twice this, gains 25% from two threads.
constexpr int64_t kLeastCyclesPerMeeting = 8000;

// None unless each has a kernel.
Activations activations_of(const Recurrence::Direction& direction) {
  using From = Recurrence::Activation::Kind;
  using To = ops::Unary::Kind;
  Activations result;
  for (const auto& [kind, alpha, beta] : direction.activations) {
    switch (kind) {
      case From::sigmoid: result.push_back({To::sigmoid}); break;
      case From::tanh: result.push_back({To::tanh}); break;
      case From::relu: result.push_back(ops::kRelu); break;
      case From::leaky_relu: result.push_back({To::leaky_relu, alpha}); break;
      case From::hard_sigmoid: result.push_back({To::hard_sigmoid, alpha, beta}); break;
      default: return {};
    }
  }
  return result;
}

/// What planning knows. The step's operands are the operator's inputs, then its outputs, then, for
/// a GRU that resets first, room for the reset state.
struct RecurrentLayer {
  Hardware hardware;
  Recurrence op;
  std::vector<Activations> activations;  // by direction
  Packing weights;
  size_t input_count;
  int64_t steps;
  int64_t batch;
  int64_t units;

  int64_t directions() const { return std::ssize(op.directions); }
  int64_t width() const { return op.gate_count() * units; }
  /// Every unit has to be reset before the candidate's product can start.
  int phases() const { return op.cell == Cell::gru ? 2 : 1; }
  int64_t scratch_bytes() const { return table_offset() + batch * int64_t{sizeof(float*)}; }
  int64_t table_offset() const { return round_up(batch * width() * kFloatBytes, kCacheLine); }
};

/// Some units of some sequences in one direction, as one thread takes them forward.
class Part {
 public:
  Part(const RecurrentLayer& layer, const Frame& frame, int thread, int64_t direction,
       Interval rows, Interval units)
      : layer_(layer),
        frame_(frame),
        kernels_(*layer.hardware.kernels),
        direction_(direction),
        rows_(rows),
        units_(units),
        lengths_(frame.data<int64_t>(Recurrence::kLengths)),
        sums_(frame.scratch(thread)),
        table_(reinterpret_cast<const float**>(frame.scratch<std::byte>(thread) +
                                               layer.table_offset())) {}

  void advance(int64_t step, int phase) const {
    const auto previous = [&](int64_t row) { return output_before(step, row).data; };
    switch (layer_.op.cell) {
      case Cell::rnn: weigh(step, {0, 1}, previous); return for_each_block(step, &Part::finish_rnn);
      case Cell::gru:
        if (phase == 0) {
          weigh(step, {1, 2}, previous);
          return for_each_block(step, &Part::reset_gru);
        }
        weigh(step, {0, 1}, previous);
        weigh(step, {2, 3}, [&](int64_t row) { return reset_state(row); });
        return for_each_block(step, &Part::finish_gru);
      case Cell::gru_linear_before_reset:
        weigh(step, {0, 3}, previous);
        return for_each_block(step, &Part::finish_gru);
      default: weigh(step, {0, 4}, previous); return for_each_block(step, &Part::finish_lstm);
    }
  }

  /// Writes what the steps have not: the padding, and the last output.
  void conclude() const {
    for (int64_t row = rows_.begin; row < rows_.end; ++row) {
      const int64_t length = lengths_[row], units = layer_.units;
      for (int64_t at = length; at < layer_.steps; ++at) std::fill_n(output_at(at, row), units, 0);
      if (length > 0) std::copy_n(output_before(length, row).data, units, last_state(0, row));
      for (size_t i = 0; length == 0 && i < layer_.op.state_count(); ++i) {
        std::fill_n(last_state(i, row), units, 0);
      }
    }
  }

 private:
  /// Neighbouring sequences of one length, at one step. All is from the part's first unit on.
  struct Block {
    int64_t step;
    int64_t first_row;
    Extent extent;
    Target sums;
    Source projection;
    Source previous;
    Target output;
  };

  float* state_in(size_t operand, int64_t row) const {
    return frame_.data(operand) + (direction_ * layer_.batch + row) * layer_.units;
  }
  float* last_state(size_t i, int64_t row) const {
    return state_in(layer_.input_count + 1 + i, row);
  }
  float* reset_state(int64_t row) const { return last_state(layer_.op.state_count(), row); }
  int64_t slot_of(int64_t position, int64_t row) const {
    return (position * layer_.batch + row) * layer_.directions() + direction_;
  }
  const float* projection_at(int64_t position, int64_t row) const {
    return frame_.data(Recurrence::kProjection) + slot_of(position, row) * layer_.width();
  }
  float* output_at(int64_t position, int64_t row) const {
    return frame_.data(layer_.input_count) + slot_of(position, row) * layer_.units;
  }
  int64_t position_at(int64_t step, int64_t row) const {
    return layer_.op.directions[direction_].position(step, lengths_[row]);
  }
  Source output_before(int64_t step, int64_t row) const {
    if (step == 0) return {state_in(Recurrence::kFirstState, row), layer_.units};
    return {output_at(position_at(step - 1, row), row), layer_.directions() * layer_.units};
  }
  /// One of the `count` vectors of peepholes or bias, for every row.
  Source extra(int64_t index, int64_t count) const {
    const float* vectors = frame_.data(layer_.op.extra_input());
    return {vectors + (direction_ * count + index) * layer_.units + units_.begin, 0};
  }
  Target own_part(float* state) const { return {state + units_.begin, layer_.units}; }
  Target gate(const Block& block, int64_t index) const {
    return block.sums.at(0, index * layer_.units);
  }

  // Multiplies `source(row)` by these gates' weights, for each sequence that has not ended. The
  // panels are small, and `multiply` would spend as long on cutting them up as on the product.
  void weigh(int64_t step, Interval gates, auto source) const {
    int64_t count = 0;
    for (int64_t row = rows_.begin; row < rows_.end; ++row) {
      if (step < lengths_[row]) table_[count++] = source(row);
    }
    const int64_t units = layer_.units, width = kernels_.panel_width;
    PanelProduct product{.rows = {table_, count, 1, units}};
    for (int64_t i = 0; count > 0 && i < gates.size(); ++i) {
      // Back and forth, so that a step starts on the weights that are still in the cache.
      const int64_t index = step % 2 == 0 ? gates.begin + i : gates.end - 1 - i;
      const Panels weights = layer_.weights.panels(frame_.data(Recurrence::kWeights),
                                                   direction_ * layer_.op.gate_count() + index);
      if (count > 1) prefetch_projection(step, index);
      for (int64_t column = units_.begin; column < units_.end; column += width) {
        product.panel = weights.at(column);
        product.columns = std::min(width, units_.end - column);
        product.output = {sums_ + index * units + column, layer_.width()};
        // One row is bound by the cache's bandwidth, of which fetching ahead would take a share.
        const bool looks_ahead = count > 1 && column + width < units_.end;
        product.upcoming = looks_ahead ? weights.at(column + width) : product.panel;
        kernels_.multiply_panel(product);
      }
    }
  }

  // It has left the cache since it was made, and can come back while the product runs.
  void prefetch_projection(int64_t step, int64_t index) const {
    for (int64_t row = rows_.begin; row < rows_.end; ++row) {
      if (step >= lengths_[row]) continue;
      const float* first = projection_at(position_at(step, row), row) + index * layer_.units;
      for (int64_t unit = units_.begin; unit < units_.end; unit += kLineFloats) {
        __builtin_prefetch(first + unit, 0, 2);
      }
    }
  }

  void for_each_block(int64_t step, void (Part::*cell)(const Block&) const) const {
    const int64_t first = units_.begin, directions = layer_.directions();
    Target sums{sums_ + first, layer_.width()};
    for (int64_t row = rows_.begin, end = row; row < rows_.end; row = end) {
      while (end < rows_.end && lengths_[end] == lengths_[row]) ++end;
      if (step >= lengths_[row]) continue;
      const int64_t position = position_at(step, row);
      (this->*cell)({step,
                     row,
                     {end - row, units_.size()},
                     sums,
                     {projection_at(position, row) + first, directions * layer_.width()},
                     output_before(step, row).at(0, first),
                     {output_at(position, row) + first, directions * layer_.units}});
      sums = sums.at(end - row, 0);
    }
  }

  // Calls `body(first gate, extent)`: once if the gates are whole, and so lie side by side.
  void for_gates(const Block& block, Interval gates, auto body) const {
    if (units_.size() == layer_.units) {
      return body(gates.begin, Extent{block.extent.rows, gates.size() * layer_.units});
    }
    for (int64_t index = gates.begin; index < gates.end; ++index) body(index, block.extent);
  }
  void add_projection(const Block& block, Interval gates) const {
    for_gates(block, gates, [&](int64_t index, Extent extent) {
      const Target sums = gate(block, index);
      kernels_.binary({Kind::add}, sums, block.projection.at(0, index * layer_.units), sums,
                      extent);
    });
  }
  const ops::Unary& activation(size_t index) const { return layer_.activations[direction_][index]; }
  void activate(size_t function, const Block& block, Interval gates) const {
    for_gates(block, gates, [&](int64_t index, Extent extent) {
      const Target sums = gate(block, index);
      if (const float clip = layer_.op.clip; clip != ops::kInfinity) {
        kernels_.unary({ops::Unary::Kind::clip, -clip, clip}, sums, sums, extent);
      }
      kernels_.unary(activation(function), sums, sums, extent);
    });
  }
  void add(const Block& block, Source a, Source b, Target sum) const {
    kernels_.binary({Kind::add}, a, b, sum, block.extent);
  }
  void scale(const Block& block, Source a, Source b, Target product) const {
    kernels_.binary({Kind::multiply}, a, b, product, block.extent);
  }
  /// result = from + share * (to - from). It overwrites the block's output.
  void blend(const Block& block, Source from, Source to, Source share, Target result) const {
    kernels_.binary({Kind::subtract}, to, from, block.output, block.extent);
    scale(block, block.output, share, block.output);
    add(block, from, block.output, result);
  }

  void finish_rnn(const Block& block) const {
    add_projection(block, {0, 1});
    activate(0, block, {0, 1});
    for (int64_t row = 0; row < block.extent.rows; ++row) {
      std::copy_n(block.sums.at(row, 0).data, units_.size(), block.output.at(row, 0).data);
    }
  }

  void reset_gru(const Block& block) const {
    add_projection(block, {1, 2});
    activate(0, block, {1, 2});
    scale(block, gate(block, 1), block.previous, own_part(reset_state(block.first_row)));
  }

  void finish_gru(const Block& block) const {
    const bool is_reset = layer_.op.cell == Cell::gru;
    const Interval gates{0, is_reset ? 1 : 2};
    const Target candidate = gate(block, 2);
    add_projection(block, gates);
    activate(0, block, gates);
    if (!is_reset) {
      add(block, candidate, extra(0, 1), candidate);
      scale(block, candidate, gate(block, 1), candidate);
    }
    add_projection(block, {2, 3});
    activate(1, block, {2, 3});
    blend(block, candidate, block.previous, gate(block, 0), block.output);
  }

  void finish_lstm(const Block& block) const {
    constexpr int64_t input = 0, output = 1, forget = 2;
    const Target memory = own_part(last_state(1, block.first_row)), candidate = gate(block, 3);
    const Source before =
        block.step > 0 ? memory : own_part(state_in(Recurrence::kFirstState + 1, block.first_row));
    const bool has_peepholes = layer_.input_count > layer_.op.extra_input();
    const auto peep = [&](int64_t index, Source seen) {
      scale(block, seen, extra(index, 3), block.output);
      add(block, gate(block, index), block.output, gate(block, index));
      activate(0, block, {index, index + 1});
    };

    add_projection(block, {0, 4});
    activate(1, block, {3, 4});
    if (has_peepholes) {
      peep(input, before);
      peep(forget, before);
    } else {
      activate(0, block, {0, 3});
    }
    if (layer_.op.cell == Cell::lstm_with_coupled_gates) {
      blend(block, before, candidate, gate(block, input), memory);
    } else {
      scale(block, gate(block, input), candidate, candidate);
      scale(block, gate(block, forget), before, memory);
      add(block, memory, candidate, memory);
    }
    if (has_peepholes) peep(output, memory);
    kernels_.unary(activation(2), memory, block.output, block.extent);
    scale(block, block.output, gate(block, output), block.output);
  }

  const RecurrentLayer& layer_;
  const Frame& frame_;
  const Kernels& kernels_;
  int64_t direction_;
  Interval rows_;
  Interval units_;
  const int64_t* lengths_;
  float* sums_;  // [sequences that have not ended, gates, units]
  const float** table_;
};

/// Into how many parts each direction is cut. One of the two is 1.
struct Sharing {
  int64_t row_parts = 1;
  int64_t unit_parts = 1;
};

// Threads that take whole sequences never wait for each other, but each reads all the weights.
// Threads that share out the units read a part each, and meet after every step.
Sharing choose_sharing(const Planning& planning, const RecurrentLayer& layer) {
  const Hardware& hardware = planning.hardware;
  const int64_t threads = ceil_div(planning.steps.threads(), layer.directions());
  const int64_t weights = layer.width() * layer.units;
  const int64_t step_cycles = std::max(hardware.cycles_to_multiply_add(weights * layer.batch),
                                       Hardware::cycles_to_stream(weights));
  const int64_t row_parts =
      std::clamp<int64_t>(layer.batch / kLeastSequences, 1,
                          std::min(threads, planning.tasks_for(step_cycles * layer.steps)));
  const int64_t unit_parts =
      std::clamp<int64_t>(step_cycles / kLeastCyclesPerMeeting, 1,
                          std::min(threads, ceil_div(layer.units, hardware.kernels->panel_width)));
  const bool weights_stay = weights * kFloatBytes <= hardware.level2_bytes;
  const bool shares_units = weights_stay ? unit_parts > row_parts : unit_parts >= row_parts;
  return shares_units ? Sharing{1, unit_parts} : Sharing{row_parts, 1};
}

void run(const RecurrentLayer& layer, Sharing sharing, const Frame& frame) {
  const std::span lengths(frame.data<const int64_t>(Recurrence::kLengths), layer.batch);
  Recurrence::check_lengths(lengths, layer.steps);
  const int64_t steps = std::ranges::max(lengths), parts = sharing.row_parts * sharing.unit_parts;
  const auto for_each_part = [&](auto body) {
    frame.team.for_each(layer.directions() * parts, [&](int64_t task, int thread) {
      body(Part(layer, frame, thread, task / parts,
                even_part(layer.batch, sharing.row_parts, task % sharing.row_parts),
                even_part(layer.units, sharing.unit_parts, task % sharing.unit_parts,
                          layer.hardware.kernels->panel_width)));
    });
  };
  const auto for_each_phase = [&](auto body) {
    Checkpoints checkpoints;
    for (int64_t step = 0; step < steps; ++step) {
      checkpoints.before(layer.batch * layer.units * layer.units);
      for (int phase = 0; phase < layer.phases(); ++phase) body(step, phase);
    }
  };

  if (sharing.unit_parts == 1) {
    for_each_part([&](const Part& part) {
      for_each_phase([&](int64_t step, int phase) { part.advance(step, phase); });
    });
  } else {
    for_each_phase([&](int64_t step, int phase) {
      for_each_part([&](const Part& part) { part.advance(step, phase); });
    });
  }
  for (int64_t direction = 0; direction < layer.directions(); ++direction) {
    Part(layer, frame, 0, direction, {0, layer.batch}, {0, layer.units}).conclude();
  }
}

}  // namespace

std::vector<Operand> plan_recurrence(const Planning& planning, const NodeTask& node) {
  const auto* op = node.op.as<Recurrence>();
  if (op == nullptr || node.outputs[0].type != element::f32) return {};
  std::vector<Activations> activations;
  for (const Recurrence::Direction& direction : op->directions) {
    if (activations.emplace_back(activations_of(direction)).empty()) return {};
  }
  const Shape shape = node.output_shape();
  const Packing packing(planning, node.inputs[Recurrence::kWeights].view, 2);
  const RecurrentLayer layer{
      planning.hardware, *op,     std::move(activations), packing, node.inputs.size(), shape[0],
      shape[2],          shape[3]};

  std::vector<Operand> operands;
  for (const Operand& input : node.inputs) {
    const bool is_weights = operands.size() == Recurrence::kWeights;
    operands.push_back(is_weights ? packing.plan(planning, input) : planning.steps.dense(input));
  }
  // With the directions side by side, as the next layer wants them.
  std::vector<Operand> results{planning.allocate(View::dense(shape, {0, 2, 1, 3}))};
  const View state = View::dense({shape.begin() + 1, shape.end()});
  while (results.size() < node.outputs.size()) results.push_back(planning.allocate(state));
  operands.insert(operands.end(), results.begin(), results.end());
  if (op->cell == Cell::gru) operands.push_back(planning.allocate(state));

  const Sharing sharing = choose_sharing(planning, layer);
  planning.steps.add_step(
      "recurrence", operands, [=](const Frame& frame) { run(layer, sharing, frame); },
      layer.scratch_bytes());
  return results;
}

}  // namespace ferrule::cpu
