#include <utility>

#include "devices/cpu/kernels/images.hpp"
#include "devices/cpu/products/multiplier.hpp"

namespace ferrule::cpu {
namespace {

// Four lines of the cache: a share of a row that is still worth prefetching.
constexpr int64_t kLeastUnpackedColumns = 4 * kLineFloats;
// As many as a table of 2 KB points to.
constexpr int64_t kDotRows = 256;

/// The left side of a MatMul. Leading axes that the right side lacks only add rows to one product.
struct LeftSide {
  StridedLoop row_start;
  int64_t rows;  // of each product
  int64_t depth;

  Rows rows_from(const float* data, int64_t first, int64_t count, const float** table) const {
    row_start.for_each({first, first + count},
                       [data, entry = table](const auto& at) mutable { *entry++ = data + at[0]; });
    return {table, count, 1, depth};
  }
};

// Goes through the products of a layer, and gives for each an offset within `matrices`.
StridedLoop loop_over_products(const Layer& layer, const View& matrices) {
  const Shape& shape = layer.output_shape;
  return {matrices.size() == 1 ? View() : matrices.broadcast({shape.begin(), shape.end() - 2})};
}

View batch_of(const Operand& matrices) { return matrices.view.axes(0, matrices.view.rank() - 2); }

/// Layers that multiply the same rows by packed matrices. Tasks share out all their columns, laid
/// end to end, but for those of a gated layer, which go with its gate's.
class PackedProducts {
 public:
  PackedProducts(const Planning& planning, std::span<const Layer> layers, const Operand& input,
                 LeftSide left)
      : left_(std::move(left)),
        matrix_index_(
            loop_over_products(layers[0], View::dense(batch_of(layers[0].weights).shape))),
        operands_{input} {
    members_.reserve(layers.size());
    results_.reserve(layers.size());
    std::vector<float> common_factors;
    for (const Layer& layer : layers) add(planning, layer, common_factors);
    const auto panel_width = [](const Member& member) { return member.multiplier.panel_width(); };
    const Multiplier& widest = std::ranges::max_element(members_, {}, panel_width)->multiplier;
    int64_t columns = 0, first = 0;
    for (Member& member : members_) {
      if (!member.follows_gate) first = round_up(columns, widest.panel_width());
      member.first_column = first;
      columns = first + member.columns;
    }
    tasks_.emplace(planning, ProductTasks::Size{matrix_index_.size(), left_.rows, left_.depth,
                                                columns, left_.depth, widest.arithmetic()});
    for (const Member& member : members_) {
      scaled_bytes_ = std::max(scaled_bytes_, member.multiplier.scratch_bytes(tasks_->most_rows()));
    }
  }

  std::vector<Operand> add_step(StepBuilder& steps) && {
    const auto name = members_[0].multiplier.name("product", "paired_product", "int16_product");
    const int64_t scratch_bytes = table_offset() + tasks_->most_rows() * int64_t{sizeof(float*)};
    const std::vector<Operand> operands = std::move(operands_);
    std::vector<Operand> results = std::move(results_);
    steps.add_step(
        name, operands, [self = std::move(*this)](const Frame& frame) { self.run(frame); },
        scratch_bytes);
    return results;
  }

 private:
  struct Member {
    Multiplier multiplier;
    size_t packed;  // among the operands
    std::function<Destination(const Frame&)> destination;
    bool follows_gate;
    int64_t columns;
    int64_t first_column = 0;
  };
  /// A thread's rows: as they are given, as the first member reads them, and as the last member
  /// that could not share those does.
  struct Prepared {
    Rows given;
    Multiplier::Left first;
    float* spare;
    const Member* spare_owner = nullptr;
    Multiplier::Left other;
  };

  void add(const Planning& planning, Layer layer, std::vector<float>& common_factors) {
    const bool follows_gate =
        layer.epilogue.residual == Epilogue::Residual::gate && !layer.residual;
    if (follows_gate) layer.residual = results_.back();
    const View& right = layer.weights.view;
    Multiplier multiplier(planning, layer.weights, right, right.rank() - 2,
                          layer.has_dense_weights);
    const size_t packed = operands_.size();
    operands_.push_back(multiplier.plan(planning, &common_factors));
    const LayerOutput output(planning, layer, all_axes(layer.output_shape.size()));
    results_.push_back(output.result());
    members_.push_back({std::move(multiplier), packed, output.bind(operands_), follows_gate,
                        layer.output_shape.back()});
  }

  // The scratch has the first member's rows, those of one that cannot share them, and a table.
  int64_t table_offset() const { return (members_.size() > 1 ? 2 : 1) * scaled_bytes_; }

  void run(const Frame& frame) const {
    using Task = ProductTasks::Task;
    const Multiplier& first = members_[0].multiplier;
    const float* first_packed = frame.data(members_[0].packed);
    const auto first_row = [&](const Task& task) {
      return task.batch * left_.rows + task.rows.begin;
    };
    const auto prepare = [&](const Task& task, int thread) {
      auto* scratch = frame.scratch<std::byte>(thread);
      const Rows given = left_.rows_from(frame.data(0), first_row(task), task.rows.size(),
                                         reinterpret_cast<const float**>(scratch + table_offset()));
      return Prepared{given, first.prepare(given, first_packed, frame.scratch(thread)),
                      reinterpret_cast<float*>(scratch + scaled_bytes_)};
    };
    tasks_->run(frame.team, prepare, [&](const Task& task, Prepared& rows) {
      for (const Member& member : members_) {
        const Interval own{std::max<int64_t>(task.columns.begin - member.first_column, 0),
                           std::min(task.columns.end - member.first_column, member.columns)};
        if (own.size() <= 0) continue;
        const float* packed = frame.data(member.packed);
        const bool shares = member.multiplier.prepares_as(first, packed, first_packed);
        if (!shares && std::exchange(rows.spare_owner, &member) != &member) {
          rows.other = member.multiplier.prepare(rows.given, packed, rows.spare);
        }
        member.multiplier.multiply(shares ? rows.first : rows.other, packed, own,
                                   member.destination(frame).at(first_row(task), 0),
                                   matrix_index_.offsets_at(task.batch)[0]);
      }
    });
  }

  LeftSide left_;
  StridedLoop matrix_index_;
  std::vector<Operand> operands_;
  std::vector<Operand> results_;
  std::vector<Member> members_;
  std::optional<ProductTasks> tasks_;
  int64_t scaled_bytes_ = 0;
};

Operand plan_unpacked(const Planning& planning, const Layer& layer, const Operand& input,
                      const LeftSide& left, const Unpacked& unpacked) {
  const Kernels* kernels = planning.hardware.kernels;
  const StridedLoop matrices = loop_over_products(layer, batch_of(layer.weights));
  const int64_t columns = layer.output_shape.back();
  const int64_t wanted =
      planning.tasks_for(Hardware::cycles_to_stream(left.row_start.size() * left.depth * columns));
  const int64_t parts =
      std::min(ceil_div(wanted, matrices.size()), ceil_div(columns, kLeastUnpackedColumns));
  const int64_t pieces = matrices.size() * parts, tasks = std::min(wanted, pieces);

  const auto run = [=](const Frame& frame, const Destination& destination) {
    frame.team.for_each(tasks, [&](int64_t task, int thread) {
      const Interval own = even_part(pieces, tasks, task);
      for (int64_t piece = own.begin; piece < own.end; ++piece) {
        const auto [product, part] = std::div(piece, parts);
        const int64_t first = product * left.rows;
        const Interval range = even_part(columns, parts, part, kLeastUnpackedColumns);
        unpacked.multiply(
            *kernels,
            left.rows_from(frame.data(0), first, left.rows, frame.scratch<const float*>(thread)),
            frame.data(1) + matrices.offsets_at(product)[0], range,
            destination.output.at(first, 0));
        destination.at(first, range.begin).apply_epilogue(*kernels, {left.rows, range.size()});
      }
    });
  };
  return LayerOutput(planning, layer, all_axes(layer.output_shape.size()))
      .add_step("unpacked_product", {input, layer.weights}, run,
                left.rows * int64_t{sizeof(float*)});
}

Operand plan_dot_products(const Planning& planning, const Layer& layer, const Operand& input,
                          const LeftSide& left) {
  const Kernels* kernels = planning.hardware.kernels;
  const size_t rank = layer.weights.view.rank();
  const Operand by_columns = planning.steps.in_order(
      layer.weights, ending_with(std::ssize(layer.weights.shape()) - 2, all_axes(rank)));
  const int64_t columns = layer.output_shape.back();
  const int64_t tasks = planning.tasks_for(Hardware::cycles_to_stream(left.rows * left.depth));
  const auto run = [=](const Frame& frame, const Destination& destination) {
    frame.team.for_each(tasks, [&](int64_t task, int thread) {
      const Interval own = even_part(left.rows, tasks, task);
      for (int64_t row = own.begin; row < own.end; row += kDotRows) {
        const int64_t count = std::min(kDotRows, own.end - row);
        kernels->images().multiply_by_columns(
            left.rows_from(frame.data(0), row, count, frame.scratch<const float*>(thread)),
            {frame.data(1), left.depth}, columns, destination.output.at(row, 0));
        destination.at(row, 0).apply_epilogue(*kernels, {count, columns});
      }
    });
  };
  return LayerOutput(planning, layer, all_axes(layer.output_shape.size()))
      .add_step("dot_product", {input, by_columns}, run, kDotRows * int64_t{sizeof(float*)});
}

}  // namespace

Operand plan_matmul(const Planning& planning, const Layer& layer) {
  return plan_matmuls(planning, {&layer, 1}).front();
}

std::vector<Operand> plan_matmuls(const Planning& planning, std::span<const Layer> layers) {
  const Layer& layer = layers.front();
  const Shape& shape = layer.output_shape;
  const Operand input = planning.with_innermost(layer.input, std::ssize(layer.input.shape()) - 1);
  const View row_starts =
      input.view.axes(0, input.view.rank() - 1).broadcast({shape.begin(), shape.end() - 1});
  const bool is_one_product = batch_of(layer.weights).size() == 1;
  const LeftSide left{{row_starts},
                      is_one_product ? row_starts.size() : shape[shape.size() - 2],
                      input.shape().back()};

  if (layers.size() == 1 && is_one_product && left.rows > kTileRows &&
      planning.hardware.prefers_dot_products(shape.back(), left.depth)) {
    return {plan_dot_products(planning, layer, input, left)};
  }
  // A weight is packed only once.
  const View& right = layer.weights.view;
  const auto unpacked =
      layer.weights.weight
          ? std::nullopt
          : Unpacked::for_rows(left.rows, right.axes(right.rank() - 2, right.rank()));
  if (unpacked) return {plan_unpacked(planning, layer, input, left, *unpacked)};
  std::vector<Operand> results =
      PackedProducts(planning, layers, input, left).add_step(planning.steps);
  for (const Layer& each : layers) planning.steps.credit_last_step(each.flops);
  return results;
}

}  // namespace ferrule::cpu
