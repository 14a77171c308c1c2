#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/system/thread_pool.hpp"
#include "graph/graph.hpp"

namespace ferrule {

class WeightBlock;
class Workspace;

/// A place in one of a plan's buffers.
struct Address {
  size_t buffer = 0;
  int64_t byte_offset = 0;
  /// If it is in a weight as the model has it. A step that reads it there makes it stay.
  WeightBlock* block = nullptr;
};

/// An array as a plan sees it.
struct Operand {
  element::Type type{};
  View view;  // its offset is always in `address`
  Address address;
  /// The tensor, if this is one of the graph's constants, whole.
  Tensor weight;

  const Shape& shape() const { return view.shape; }
  /// Other elements of the same buffer; `other` is relative to this operand's first.
  Operand with(View other) const;
};

/// What a step has when it runs.
struct Frame {
  std::span<const Address> operands;
  /// For a device with its own memory, addresses there, which the host cannot follow.
  std::byte* const* buffers;
  Workspace& workspace;
  Team& team;
  std::byte* scratch_memory;
  size_t scratch_stride;

  /// The first element of the step's `index`th operand, or null if it has fewer.
  template <class T = float>
  T* data(size_t index) const {
    if (index >= operands.size()) return nullptr;
    return reinterpret_cast<T*>(buffers[operands[index].buffer] + operands[index].byte_offset);
  }
  /// The same operand, which is dense, for a reference kernel.
  Array array(size_t index, const Operand& operand) const {
    return {operand.type, operand.shape(), data<void>(index)};
  }

  /// The memory that the step asked for, for one thread of the team.
  template <class T = float>
  T* scratch(int thread) const {
    return reinterpret_cast<T*>(scratch_memory + thread * scratch_stride);
  }
};

struct Step {
  /// Empty for a gap in an outline.
  std::function<void(const Frame&)> run;
  std::vector<Address> operands;
  const Origin* origin;
  std::string_view op;
  std::string_view kernel;
  int64_t flops;
  int64_t bytes;
};

struct Buffer {
  enum class Kind : uint8_t { constant, input, output, arena, alias };
  Kind kind;
  int64_t position = 0;  // an offset in the arena, or the index of a port or another buffer
  std::byte* constant = nullptr;
};

/// The steps for one set of input shapes, as far as shapes are known. Where one depends on data,
/// the plan is cut: the `probes` are read after the last step, and select the next segment.
struct Segment {
  std::vector<Step> steps;
  /// Numbered on from those of the segments before.
  std::vector<Buffer> buffers;
  std::vector<std::shared_ptr<const void>> constants;  // keeps alive those that planning computed
  int64_t arena_bytes = 0;
  int64_t scratch_bytes = 0;

  struct Output {
    element::Type type;
    Shape shape;
    /// A step gets its memory, by growing an input.
    bool is_grown = false;
  };
  /// Of the last segment.
  std::vector<Output> outputs;

  /// A plan that serves many lengths of a cache, whose gaps these steps fill. It counts as the
  /// segment before this one.
  std::shared_ptr<const Segment> outline;
  /// For each gap, the index past its last step.
  std::vector<size_t> gap_ends;

  /// A value that later segments read.
  struct Carried {
    size_t id;
    ValueInfo info;
    std::optional<Operand> operand;
  };
  struct Cut {
    size_t next_node;
    size_t next_buffer;
    std::vector<Carried> values;
    std::vector<size_t> probes;  // indices into `values`; each is dense
  };
  std::optional<Cut> cut;
};

}  // namespace ferrule
