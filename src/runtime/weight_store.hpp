#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/tensor_access.hpp"

namespace ferrule {

/// Copies bytes to a device's own memory.
using Upload = std::function<std::shared_ptr<std::byte>(std::span<const std::byte>)>;

/// The forms of a program's weights that its kernels read. Each is made when a plan first needs it,
/// and from then on all plans and requests share it. Used under the planning lock.
class WeightStore {
 public:
  struct Form {
    std::string_view name;
    /// Whatever else sets this form apart, such as a panel width.
    Shape parameters;
  };

  /// Without `upload`, the forms stay on the host.
  explicit WeightStore(Upload upload = {}) : upload_(std::move(upload)) {}

  /// The form of `weight`, a constant of the program's graph. `fill` gets `bytes` of zeroed memory.
  std::byte* get(const Tensor& weight, Form form, size_t bytes,
                 const std::function<void(void*)>& fill);

 private:
  using Key = std::tuple<const void*, View, std::string_view, Shape>;
  std::byte* allocate(size_t bytes);

  Upload upload_;
  std::map<Key, std::byte*> forms_;
  std::vector<std::shared_ptr<std::byte>> chunks_;
  std::span<std::byte> free_;
  size_t total_bytes_ = 0;
};

}  // namespace ferrule
