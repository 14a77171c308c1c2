#pragma once

#include <functional>

#include "base/strided_loop.hpp"
#include "ops/elementwise.hpp"

namespace ferrule::ops {

/// The addresses of an elementwise operator's inputs.
using Arguments = std::array<const void*, 3>;

/// An elementwise operator on `count` adjacent elements. The output may be an input.
using DenseFunction = void (*)(const Arguments& inputs, void* output, int64_t count);
DenseFunction dense_function(const Binary& op, element::Type type);
DenseFunction dense_function(const Select& op, element::Type type);

/// Feeds inputs of any strides to a dense function, a block at a time. Elements that are not
/// adjacent already pass through a small buffer, so each function is one loop that vectorises.
class BlockLoop {
 public:
  using Function = std::function<void(const Arguments& inputs, void* output, int64_t count)>;

  /// The output is dense, and row-major in the shape of the inputs.
  BlockLoop(Function function, element::Type output_type);
  void add_input(element::Type type, const View& view);
  void run(const Arguments& inputs, void* output, Interval elements) const;

 private:
  struct Reader {
    element::Type type;
    int64_t element_bytes;
    StridedLoop loop;

    bool is_uniform() const { return loop.run_length() == loop.size() && loop.steps()[0] == 0; }
    const void* read(const void* data, Interval elements, void* buffer) const;
  };

  Function function_;
  int64_t output_bytes_;
  int64_t block_size_;
  std::vector<Reader> readers_;
};

}  // namespace ferrule::ops
