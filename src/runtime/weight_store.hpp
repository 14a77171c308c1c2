#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/system/slabs.hpp"
#include "base/weights/weight_block.hpp"

namespace ferrule {

/// Copies bytes to a device's own memory.
using Upload = std::function<std::shared_ptr<std::byte>(std::span<const std::byte>)>;

/// The forms of a program's weights that its kernels read. Each is made when a plan first needs it,
/// and from then on all plans and requests share it. Through the weight's block, so do the model's
/// other programs and its cache entry. Used under the planning lock.
class WeightStore {
 public:
  struct Form {
    std::string_view name;
    /// All else that its bytes depend on, such as the arithmetic and a panel's width. Like those
    /// bytes, they hold no address.
    Shape parameters;
  };

  /// Without `upload`, the forms stay on the host.
  explicit WeightStore(Upload upload = {}) : upload_(std::move(upload)) {}

  /// The form of `weight`, a constant of the program's graph. `fill` gets `bytes` of zeroed memory,
  /// and reads weights `on_loan`.
  const std::byte* get(const Tensor& weight, const Form& form, size_t bytes,
                       const std::function<void(void*)>& fill);
  /// For a `fill` whose form has all of `weight`, exactly.
  void offer(const Tensor& weight, const Unpacker& unpacker, Shape parameters);

 private:
  using Key = std::tuple<const void*, View, std::string_view, Shape>;
  std::shared_ptr<const std::byte> make(const Tensor& weight, const Form& form, size_t bytes,
                                        const std::function<void(void*)>& fill);
  std::shared_ptr<std::byte> allocate(size_t bytes);

  Upload upload_;
  std::map<Key, std::shared_ptr<const std::byte>> forms_;
  std::vector<std::pair<WeightBlock*, StandIn>> offers_;
  Slabs slabs_;
  size_t total_bytes_ = 0;
};

}  // namespace ferrule
