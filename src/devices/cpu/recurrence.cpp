// Recurrent layers. A step is a product with packed weights for each gate, then the cell, by rows.
#include "ops/recurrence.hpp"

#include "devices/cpu/product.hpp"

namespace ferrule::cpu {
namespace {

using ops::Recurrence;
using Cell = Recurrence::Cell;
using Activations = std::vector<ops::Unary>;
using Kind = ops::Binary::Kind;

// With fewer rows, a tile has too few sums in flight to keep the multipliers busy.
constexpr int64_t kLeastRows = 4;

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
    const auto previous = [&](int64_t row) { return output_before(step, row); };
    switch (layer_.op.cell) {
      case Cell::rnn: weigh(step, {0, 1}, previous); return for_each_row(step, &Part::finish_rnn);
      case Cell::gru:
        if (phase == 0) {
          weigh(step, {1, 2}, previous);
          return for_each_row(step, &Part::reset_gru);
        }
        weigh(step, {0, 1}, previous);
        weigh(step, {2, 3}, [&](int64_t row) { return reset_state(row); });
        return for_each_row(step, &Part::finish_gru);
      case Cell::gru_linear_before_reset:
        weigh(step, {0, 3}, previous);
        return for_each_row(step, &Part::finish_gru);
      default: weigh(step, {0, 4}, previous); return for_each_row(step, &Part::finish_lstm);
    }
  }

  /// Writes what the steps have not: the padding, and the last output.
  void conclude() const {
    for (int64_t row = rows_.begin; row < rows_.end; ++row) {
      const int64_t length = lengths_[row], units = layer_.units;
      for (int64_t at = length; at < layer_.steps; ++at) std::fill_n(output_at(at, row), units, 0);
      if (length > 0) std::copy_n(output_before(length, row), units, last_state(0, row));
      for (size_t i = 0; length == 0 && i < layer_.op.state_count(); ++i) {
        std::fill_n(last_state(i, row), units, 0);
      }
    }
  }

 private:
  /// One sequence at one step. Each pointer is at the part's first unit; the rows are the gates.
  struct Row {
    int64_t step;
    int64_t index;
    Target sums;
    Source projection;
    const float* previous;
    float* output;

    float* gate(int64_t number) const { return sums.at(number, 0).data; }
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
  float* output_at(int64_t position, int64_t row) const {
    return frame_.data(layer_.input_count) + slot_of(position, row) * layer_.units;
  }
  int64_t position_at(int64_t step, int64_t row) const {
    return layer_.op.directions[direction_].position(step, lengths_[row]);
  }
  const float* output_before(int64_t step, int64_t row) const {
    return step == 0 ? state_in(Recurrence::kFirstState, row)
                     : output_at(position_at(step - 1, row), row);
  }
  /// One of the `count` vectors of peepholes or bias.
  const float* extra(int64_t index, int64_t count) const {
    return frame_.data(layer_.op.extra_input()) + (direction_ * count + index) * layer_.units +
           units_.begin;
  }

  // Multiplies `source(row)` by these gates' weights, for each sequence that has not ended.
  void weigh(int64_t step, Interval gates, auto source) const {
    int64_t count = 0;
    for (int64_t row = rows_.begin; row < rows_.end; ++row) {
      if (step < lengths_[row]) table_[count++] = source(row);
    }
    for (int64_t i = 0; count > 0 && i < gates.size(); ++i) {
      // Back and forth, so that a step starts on the weights that are still in the cache.
      const int64_t gate = step % 2 == 0 ? gates.begin + i : gates.end - 1 - i;
      const Panels weights = layer_.weights.panels(frame_.data(Recurrence::kWeights),
                                                   direction_ * layer_.op.gate_count() + gate);
      multiply(layer_.hardware, {table_, count, 1, layer_.units}, weights, units_,
               {{sums_ + gate * layer_.units, layer_.width()}});
    }
  }

  void for_each_row(int64_t step, void (Part::*cell)(const Row&) const) const {
    const int64_t first = units_.begin;
    const float* projection = frame_.data(Recurrence::kProjection) + first;
    float* sums = sums_ + first;
    for (int64_t row = rows_.begin; row < rows_.end; ++row) {
      if (step >= lengths_[row]) continue;
      const int64_t position = position_at(step, row);
      (this->*cell)({step,
                     row,
                     {sums, layer_.units},
                     {projection + slot_of(position, row) * layer_.width(), layer_.units},
                     output_before(step, row) + first,
                     output_at(position, row) + first});
      sums += layer_.width();
    }
  }

  void combine(Kind kind, const float* a, const float* b, float* result) const {
    kernels_.binary({kind}, {a, 0}, {b, 0}, {result, 0}, {1, units_.size()});
  }
  void add_projection(const Row& row, Interval gates) const {
    const Target sums = row.sums.at(gates.begin, 0);
    kernels_.binary({Kind::add}, sums, row.projection.at(gates.begin, 0), sums,
                    {gates.size(), units_.size()});
  }
  const ops::Unary& activation(size_t index) const { return layer_.activations[direction_][index]; }
  void activate(size_t index, const Row& row, Interval gates) const {
    const Target sums = row.sums.at(gates.begin, 0);
    const Extent extent{gates.size(), units_.size()};
    if (const float clip = layer_.op.clip; clip != ops::kInfinity) {
      kernels_.unary({ops::Unary::Kind::clip, -clip, clip}, sums, sums, extent);
    }
    kernels_.unary(activation(index), sums, sums, extent);
  }
  /// result = from + share * (to - from). It overwrites `spare`.
  void blend(const float* from, const float* to, const float* share, float* spare,
             float* result) const {
    combine(Kind::subtract, to, from, spare);
    combine(Kind::multiply, spare, share, spare);
    combine(Kind::add, from, spare, result);
  }
  void scale(const float* x, const float* factors, float* result) const {
    combine(Kind::multiply, x, factors, result);
  }

  void finish_rnn(const Row& row) const {
    add_projection(row, {0, 1});
    activate(0, row, {0, 1});
    std::copy_n(row.gate(0), units_.size(), row.output);
  }

  void reset_gru(const Row& row) const {
    add_projection(row, {1, 2});
    activate(0, row, {1, 2});
    scale(row.gate(1), row.previous, reset_state(row.index) + units_.begin);
  }

  void finish_gru(const Row& row) const {
    const bool is_reset = layer_.op.cell == Cell::gru;
    const Interval gates{0, is_reset ? 1 : 2};
    float* candidate = row.gate(2);
    add_projection(row, gates);
    activate(0, row, gates);
    if (!is_reset) {
      combine(Kind::add, candidate, extra(0, 1), candidate);
      scale(candidate, row.gate(1), candidate);
    }
    add_projection(row, {2, 3});
    activate(1, row, {2, 3});
    blend(candidate, row.previous, row.gate(0), row.gate(1), row.output);
  }

  void finish_lstm(const Row& row) const {
    constexpr int64_t input = 0, output = 1, forget = 2, candidate = 3;
    float* memory = last_state(1, row.index) + units_.begin;
    const float* before =
        row.step > 0 ? memory : state_in(Recurrence::kFirstState + 1, row.index) + units_.begin;
    const bool has_peepholes = layer_.input_count > layer_.op.extra_input();
    const auto peep = [&](int64_t gate, const float* seen) {
      combine(Kind::multiply, seen, extra(gate, 3), row.output);
      combine(Kind::add, row.gate(gate), row.output, row.gate(gate));
      activate(0, row, {gate, gate + 1});
    };

    add_projection(row, {0, 4});
    if (has_peepholes) {
      peep(input, before);
      peep(forget, before);
    } else {
      activate(0, row, {0, 3});
    }
    activate(1, row, {candidate, candidate + 1});
    if (layer_.op.cell == Cell::lstm_with_coupled_gates) {
      blend(before, row.gate(candidate), row.gate(input), row.output, memory);
    } else {
      scale(row.gate(forget), before, memory);
      scale(row.gate(input), row.gate(candidate), row.gate(candidate));
      combine(Kind::add, memory, row.gate(candidate), memory);
    }
    if (has_peepholes) peep(output, memory);
    kernels_.unary(activation(2), {memory, 0}, {row.output, 0}, {1, units_.size()});
    scale(row.output, row.gate(output), row.output);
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
      std::clamp<int64_t>(layer.batch / kLeastRows, 1,
                          std::min(threads, planning.tasks_for(step_cycles * layer.steps)));
  const int64_t unit_parts = std::min({threads, planning.tasks_for(step_cycles),
                                       ceil_div(layer.units, hardware.kernels->panel_width)});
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
    for (int64_t step = 0; step < steps; ++step) {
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
