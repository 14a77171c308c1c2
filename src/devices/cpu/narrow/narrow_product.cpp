// A few rows are multiplied straight from narrow weights. For more, a panel at a time is expanded
// in the cache, and goes through the tile kernel, unless the model lets the rows be bytes.
#include "devices/cpu/narrow/narrow_product.hpp"

#include <atomic>

#include "devices/cpu/kernels/byte_rows.hpp"
#include "devices/cpu/products/scaled_form.hpp"

namespace ferrule::cpu {
namespace {

/// The operands of the steps. The last two are only for a scaled arithmetic.
enum NarrowOperand : uint8_t { kLeftSide, kStrips, kStripTerms, kScaledRows };

int64_t row_count(const Layer& layer) {
  return element_count(layer.output_shape) / layer.output_shape.back();
}

// As a matrix, with zeros up to the format's depth.
Operand left_side_for(const Planning& planning, const NarrowMatrix& matrix, const Layer& layer) {
  const Shape shape{row_count(layer), matrix.depth()};
  Operand input = planning.with_innermost(layer.input, std::ssize(layer.input.shape()) - 1);
  if (!input.view.reshaped(shape)) input = planning.steps.dense(input);
  input = input.with(input.view.reshaped(shape).value());
  const int64_t missing = matrix.format().depth - matrix.depth();
  if (missing == 0) return input;
  const Operand zero = planning.steps.constant(make_tensor<float>({}, {0.0F}));
  return plan_pad(planning, input, {0, 0, 0, missing}, zero, {0, 1});
}

/// A matrix's strips, wherever they are.
struct StripLayout {
  const Kernels* kernels;
  NarrowFormat format;
  int64_t columns;

  int64_t bytes() const { return round_up(columns, kernels->lanes) * format.column_bytes(); }
  /// `own` starts at a strip.
  Strips at(const std::byte* strips, Interval own) const {
    return {format, strips + own.begin * format.column_bytes(), own.size()};
  }
};

Operand plan_streamed(const Planning& planning, const StripLayout& layout, const Layer& layer,
                      const Operand& input, const Operand& strips) {
  const Extent extent{input.shape()[0], input.shape()[1]};
  const int64_t stride = input.view.strides[0], lanes = layout.kernels->lanes;
  const int64_t tasks =
      std::min(planning.tasks_for(Hardware::cycles_to_stream(layout.bytes() / kFloatBytes)),
               ceil_div(layout.columns, lanes));
  // Decoding 4 bits to f32 takes about as long as reading them does, and integers a third of that.
  const bool takes_bytes =
      extent.rows == 1 && planning.hardware.has_vnni && suits_byte_rows(layout.format);
  const auto run = [=](const Frame& frame, const Destination& destination) {
    const NarrowKernels& kernels = layout.kernels->narrow();
    std::array<const float*, kMostStreamedRows> table;
    const Rows rows = rows_of({frame.data(kLeftSide), stride}, extent, table.data());
    const auto* data = frame.data<std::byte>(kStrips);
    float* const parts = frame.scratch(0);
    const bool is_rounded =
        takes_bytes && kernels.on_bytes().round(layout.format, table[0], kExactParts, parts);
    frame.team.for_each(tasks, [&](int64_t task, int /*thread*/) {
      const Interval own = even_part(layout.columns, tasks, task, lanes);
      const Destination here = destination.at(0, own.begin);
      is_rounded ? kernels.on_bytes().multiply_parts(parts, layout.at(data, own), here.output.data)
                 : kernels.multiply(rows, layout.at(data, own), here.output);
      here.apply_epilogue(*layout.kernels, {extent.rows, own.size()});
    });
  };
  return LayerOutput(planning, layer, all_axes(layer.output_shape.size()))
      .add_step("streamed_product", {input, strips}, run,
                takes_bytes ? kExactParts * byte_row_size(layout.format) * kFloatBytes : 0);
}

Operand plan_on_bytes(const Planning& planning, const StripLayout& layout, const Layer& layer,
                      const Operand& input, const Operand& strips) {
  const int64_t stride = input.view.strides[0], size = byte_row_size(layout.format);
  const ProductTasks tasks(planning, {.batches = 1,
                                      .rows = input.shape()[0],
                                      .depth = layout.format.depth,
                                      .columns = layout.columns,
                                      .arithmetic = Arithmetic::vnni_int16});
  const auto run = [=](const Frame& frame, const Destination& destination) {
    const Kernels& kernels = *layout.kernels;
    const ByteRowKernels& on_bytes = kernels.narrow().on_bytes();
    const Source x{frame.data(kLeftSide), stride};
    // Null if a row cannot be rounded.
    const auto round = [&](const ProductTasks::Task& task, int thread) -> const float* {
      for (int64_t i = 0; i < task.rows.size(); ++i) {
        const float* row = x.at(task.rows.begin + i, 0).data;
        if (!on_bytes.round(layout.format, row, 1, frame.scratch(thread) + i * size))
          return nullptr;
      }
      return frame.scratch(thread);
    };
    tasks.run(frame.team, round, [&](const ProductTasks::Task& task, const float* rounded) {
      const auto [batch, rows, columns] = task;
      for (int64_t first = columns.begin; first < columns.end; first += kernels.panel_width) {
        const Strips panel = layout.at(frame.data<std::byte>(kStrips),
                                       {first, std::min(first + kernels.panel_width, columns.end)});
        const Destination here = destination.at(rows.begin, first);
        if (rounded != nullptr) on_bytes.multiply_rows(rounded, rows.size(), panel, here.output);
        for (int64_t i = 0; rounded == nullptr && i < rows.size(); ++i) {
          const float* row = x.at(rows.begin + i, 0).data;
          kernels.narrow().multiply({&row, 1, 1, layout.format.depth}, panel, here.output.at(i, 0));
        }
        here.apply_epilogue(kernels, {rows.size(), panel.columns});
      }
    });
  };
  return LayerOutput(planning, layer, all_axes(layer.output_shape.size()))
      .add_step("byte_product", {input, strips}, run, tasks.most_rows() * size * kFloatBytes);
}

/// What a scaled arithmetic has to know of the whole matrix before it can expand a part: a line
/// that says if it is dense, the channels' factors, their inverses, and each panel's terms.
class StripTerms {
 public:
  StripTerms(const StripLayout& layout, const ScaledForm& form) : layout_(layout), form_(form) {}

  int64_t size() const {
    return offset_of(round_up(layout_.columns, layout_.kernels->lanes), 0, 0);
  }
  static bool are_dense(const float* data) { return data[0] != 0; }
  static auto* factors(auto* data) { return data + kLineFloats; }
  auto* inverses(auto* data) const { return factors(data) + form_.factors_size(); }
  int64_t offset_of(int64_t column, int64_t width, int64_t block) const {
    return kLineFloats + 2 * form_.factors_size() +
           (column * form_.block_count() + block * width) * kTermWords;
  }

  void find(Team& team, const std::byte* strips, float* data) const {
    const std::optional<std::vector<double>> squares = mean_squares_if_dense(team, strips);
    if (!squares) return;
    data[0] = 1;
    form_.find_factors(*squares, factors(data));
    form_.invert(factors(data), inverses(data));
    for_each_panel(team, strips,
                   [&](int64_t /*part*/, Interval own, const View& view, const float* weights) {
                     std::vector<float> packed(form_.packed_size(own.size()));
                     form_.pack(view, weights, factors(data), packed.data());
                     const int64_t width = view.strides[0];
                     for (int64_t block = 0; block < form_.block_count(); ++block) {
                       std::copy_n(&packed[form_.panel_offset(block) * width], kTermWords * width,
                                   data + offset_of(own.begin, width, block));
                     }
                   });
  }

 private:
  // They do not depend on the threads, so that the sums do not either.
  static constexpr int64_t kParts = 16;

  void for_each_panel(Team& team, const std::byte* strips, auto body) const {
    const int64_t depth = layout_.format.depth, width = form_.panel_width();
    team.for_each(kParts, [&](int64_t part, int /*thread*/) {
      const Interval share = even_part(layout_.columns, kParts, part, width);
      std::vector<float> weights(depth * width);
      for (int64_t first = share.begin; first < share.end; first += width) {
        const Interval own{first, std::min(first + width, share.end)};
        layout_.kernels->narrow().expand({layout_.at(strips, own),
                                          {0, depth},
                                          Arithmetic::f32,
                                          nullptr,
                                          nullptr,
                                          weights.data()});
        const View view{{depth, own.size()}, {round_up(own.size(), layout_.kernels->lanes), 1}};
        body(part, own, view, weights.data());
      }
    });
  }

  // Dense as `are_dense` means it.
  std::optional<std::vector<double>> mean_squares_if_dense(Team& team,
                                                           const std::byte* strips) const {
    const int64_t depth = layout_.format.depth;
    std::vector<double> sums(kParts * depth), means(depth);
    std::atomic<int64_t> all_zeros = 0;
    const auto add = [&](int64_t part, Interval own, const View& view, const float* weights) {
      const int64_t width = view.strides[0];
      layout_.kernels->scaled().add_squares_of_rows({weights, width}, {depth, own.size()},
                                                    &sums[part * depth]);
      const std::span all(weights, depth * width);  // whose padding is zeros
      all_zeros +=
          WeightSummary::of(element::f32, std::as_bytes(all)).zeros - depth * (width - own.size());
    };
    for_each_panel(team, strips, add);
    for (int64_t i = 0; i < kParts * depth; ++i) {
      means[i % depth] += sums[i] / static_cast<double>(layout_.columns);
    }
    const bool are_moderate = std::ranges::all_of(means, [](double mean) { return mean < 0x1p60; });
    if (!are_moderate || 2 * all_zeros >= depth * layout_.columns) return std::nullopt;
    return means;
  }

  StripLayout layout_;
  ScaledForm form_;
};

class ExpandingProduct {
 public:
  ExpandingProduct(const Planning& planning, const StripLayout& layout, const View& input,
                   bool allows_16_bits)
      : layout_(layout), rows_(input.shape[0]), input_stride_(input.strides[0]) {
    Hardware hardware = planning.hardware;
    hardware.allows_int16 |= allows_16_bits;
    const int64_t depth = layout.format.depth;
    const Arithmetic arithmetic = choose_arithmetic(hardware, depth, layout.columns);
    if (arithmetic != Arithmetic::f32) scaled_.emplace(hardware, arithmetic, depth);

    // Each block of rows expands all the weights, so it is as large as half the cache allows.
    const int64_t row_bytes =
        words_for(arithmetic, std::min(depth, kMostScaledDepth)) * kFloatBytes;
    const int64_t wanted =
        planning.tasks_for(rows_ * cycles_for_row(hardware, arithmetic, depth, layout.columns));
    width_ = panel_width_for(arithmetic, *layout.kernels);
    const int64_t panels = ceil_div(layout.columns, width_);
    row_blocks_ = std::max(ceil_div(rows_ * row_bytes, hardware.level2_bytes / 2),
                           ceil_div(std::min<int64_t>(wanted, planning.steps.threads()), panels));
    row_blocks_ = std::min(row_blocks_, rows_);
    column_blocks_ = std::min(ceil_div(wanted, row_blocks_), panels);
    scaling_tasks_ = std::min(planning.tasks_for(Hardware::cycles_to_stream(rows_ * depth)), rows_);
  }

  const std::optional<ScaledForm>& scaled() const { return scaled_; }
  int64_t scratch_bytes() const {
    return panel_floats() * kFloatBytes + rows_ * int64_t{sizeof(float*)};
  }

  void run(const Frame& frame, const Destination& destination) const {
    const bool is_scaled =
        scaled_ && StripTerms::are_dense(frame.data(kStripTerms)) && scale(frame);
    frame.team.for_each(row_blocks_ * column_blocks_, [&](int64_t task, int thread) {
      const Interval rows = even_part(rows_, row_blocks_, task / column_blocks_);
      const Interval columns =
          even_part(layout_.columns, column_blocks_, task % column_blocks_, width_);
      const Rows left = rows_in(frame, thread, is_scaled ? scaled_rows(frame) : input(frame), rows);
      const Destination here = destination.at(rows.begin, 0);
      is_scaled ? multiply_scaled(frame, left, columns, here, frame.scratch(thread))
                : multiply_plainly(frame, left, columns, here, frame.scratch(thread));
    });
  }

 private:
  // Room for either arithmetic, since only a run tells which it is.
  int64_t panel_floats() const {
    return std::max(layout_.format.depth * layout_.kernels->panel_width,
                    scaled_ ? scaled_->packed_size(width_) : 0);
  }
  Target input(const Frame& frame) const { return {frame.data(kLeftSide), input_stride_}; }
  Target scaled_rows(const Frame& frame) const {
    return {frame.data(kScaledRows), scaled_.value().row_stride()};
  }
  Rows rows_in(const Frame& frame, int thread, Source matrix, Interval rows) const {
    auto* table = reinterpret_cast<const float**>(frame.scratch(thread) + panel_floats());
    return rows_of(matrix.at(rows.begin, 0), {rows.size(), layout_.format.depth}, table);
  }

  /// To fetch while a panel is multiplied, or else expanding the next would wait for memory.
  std::span<const float> strips_after(const Frame& frame, int64_t column) const {
    const int64_t offset = column * layout_.format.column_bytes();
    return {frame.data(kStrips) + offset / kFloatBytes,
            static_cast<size_t>((layout_.bytes() - offset) / kFloatBytes)};
  }

  bool scale(const Frame& frame) const {
    std::atomic<bool> are_regular = true;
    frame.team.for_each(scaling_tasks_, [&](int64_t task, int thread) {
      const Interval own = even_part(rows_, scaling_tasks_, task);
      if (!scaled_.value().scale(rows_in(frame, thread, input(frame), own),
                                 StripTerms::factors(frame.data(kStripTerms)),
                                 scaled_rows(frame).at(own.begin, 0))) {
        are_regular = false;
      }
    });
    return are_regular;
  }

  void multiply_scaled(const Frame& frame, const Rows& rows, Interval columns,
                       const Destination& destination, float* panel) const {
    const ScaledForm& form = scaled_.value();
    const StripTerms terms(layout_, form);
    const float* data = frame.data(kStripTerms);
    for (int64_t block = 0; block < form.block_count(); ++block) {
      for (int64_t first = columns.begin; first < columns.end; first += width_) {
        const int64_t count = std::min(width_, columns.end - first);
        const int64_t width = round_up(count, layout_.kernels->lanes);
        layout_.kernels->narrow().expand(
            {layout_.at(frame.data<std::byte>(kStrips), {first, first + count}), form.block(block),
             form.arithmetic(), terms.inverses(data), data + terms.offset_of(first, width, block),
             panel + form.panel_offset(block) * width});
        form.multiply_block(
            block, rows, panel, count, {0, count}, destination.at(0, first),
            block == 0 ? strips_after(frame, first + width) : std::span<const float>());
      }
    }
  }

  void multiply_plainly(const Frame& frame, const Rows& rows, Interval columns,
                        const Destination& destination, float* panel) const {
    const Kernels& kernels = *layout_.kernels;
    const int64_t depth = layout_.format.depth, blocks = ceil_div(depth, kMostScaledDepth);
    for (int64_t block = 0; block < blocks; ++block) {
      const Interval part = even_part(depth, blocks, block, 2 * kNarrowRound);
      Pass pass{Arithmetic::f32, {rows.starts, rows.count, 1, part.size(), part.begin}, part};
      for (int64_t first = columns.begin; first < columns.end; first += kernels.panel_width) {
        const int64_t count = std::min(kernels.panel_width, columns.end - first);
        kernels.narrow().expand({layout_.at(frame.data<std::byte>(kStrips), {first, first + count}),
                                 part, Arithmetic::f32, nullptr, nullptr,
                                 panel + part.begin * round_up(count, kernels.lanes)});
        if (block == 0) pass.upcoming = strips_after(frame, first + round_up(count, kernels.lanes));
        multiply_pass(kernels, pass, {panel, depth, count}, {0, count}, destination.at(0, first));
      }
    }
  }

  StripLayout layout_;
  int64_t rows_;
  int64_t input_stride_;
  std::optional<ScaledForm> scaled_;
  int64_t width_;  // of a panel
  int64_t row_blocks_;
  int64_t column_blocks_;
  int64_t scaling_tasks_;
};

}  // namespace

bool has_few_rows(const Layer& layer) { return row_count(layer) <= kMostStreamedRows; }

bool multiplies_bytes(const Hardware& hardware, const NarrowMatrix& matrix) {
  return matrix.least_bits() <= 8 && hardware.has_vnni && suits_byte_rows(matrix.format());
}

Operand plan_narrow_product(const Planning& planning, const NarrowMatrix& matrix,
                            const Layer& layer) {
  StepBuilder& steps = planning.steps;
  const StripLayout layout{planning.hardware.kernels, matrix.format(), matrix.columns()};
  const Operand input = left_side_for(planning, matrix, layer);
  const Shape form{layout.kernels->lanes, matrix.identity()};
  const Operand strips = steps.prepared(
      layer.weights.weight, {"strips", form}, View::dense({layout.bytes()}),
      [&](void* memory) { matrix.pack(steps, *layout.kernels, static_cast<std::byte*>(memory)); },
      element::u8);
  if (has_few_rows(layer)) return plan_streamed(planning, layout, layer, input, strips);
  if (multiplies_bytes(planning.hardware, matrix)) {
    return plan_on_bytes(planning, layout, layer, input, strips);
  }

  const ExpandingProduct product(planning, layout, input.view, matrix.least_bits() <= 16);
  std::vector<Operand> operands{input, strips};
  if (const std::optional<ScaledForm>& scaled = product.scaled()) {
    const StripTerms terms(layout, *scaled);
    const auto find = [&](void* memory) {
      terms.find(steps.team(), steps.address_of(strips), static_cast<float*>(memory));
    };
    const Shape terms_form{form[0], form[1], static_cast<int64_t>(scaled->arithmetic())};
    operands.push_back(steps.prepared(layer.weights.weight, {"terms of strips", terms_form},
                                      View::dense({terms.size()}), find, element::f32));
    operands.push_back(planning.allocate(View::dense({input.shape()[0], scaled->row_stride()})));
  }
  const auto run = [product](const Frame& frame, const Destination& destination) {
    product.run(frame, destination);
  };
  return LayerOutput(planning, layer, all_axes(layer.output_shape.size()))
      .add_step(name_for(product.scaled(), "expanded_product", "expanded_paired_product",
                         "expanded_int16_product"),
                operands, run, product.scratch_bytes());
}

}  // namespace ferrule::cpu
