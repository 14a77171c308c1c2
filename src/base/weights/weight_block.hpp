#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "base/view.hpp"
#include "base/weights/weight_summary.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule {

/// A weight, laid out for a kernel.
struct PackedForm {
  std::shared_ptr<const std::byte> memory;
  size_t size = 0;
};

/// Undoes one kind of packing, bit for bit. A cache entry knows it by its name.
struct Unpacker {
  std::string_view name;
  void (*unpack)(const Shape& parameters, const std::byte* packed, void* weight);
  /// How many of the parameters come before the view.
  size_t numbers;
  /// What `unpack` reads, for a sound view. None if the numbers do not suit that or the type.
  std::optional<int64_t> (*packed_bytes)(const Shape& parameters, element::Type type);
};

/// An unpacker's parameters are some numbers, and then the view that was packed.
Shape followed_by_view(Shape numbers, const View& view);
View view_after(const Shape& parameters, size_t numbers);

/// A form that can give a whole weight back.
struct StandIn {
  const Unpacker* unpacker;
  Shape parameters;
  PackedForm form;
};

/// The memory of one large weight, which all its views share, and the forms that it is packed in.
/// While a form stands in for it, it gives up its pages. `Tensor::data` brings them back for good,
/// so that code which knows nothing of this is right; `on_loan` brings them back for a while.
class WeightBlock {
 public:
  /// Smaller weights are packed again sooner than their forms are found.
  static constexpr size_t kLeastBytes = 4096;
  /// Starting on a page of its own wastes 3% of such a weight. Smaller ones keep their pages.
  static constexpr size_t kLeastReleasedBytes = 16 * kLeastBytes;

  enum class Pages : uint8_t {
    owned,
    absent,    // owned, and at the start only the stand-in has the elements
    mapped,    // a file's, which come back by themselves
    borrowed,  // not for the block to give up
  };
  using Forms = std::map<uint64_t, PackedForm>;

  /// What a cache entry keeps of a block, beside its bytes.
  struct Record {
    /// Tells it from the other blocks of its model, in every process. 0 if it is computed anew.
    uint64_t id = 0;
    std::optional<WeightSummary> summary = {};
    Forms forms = {};
    std::optional<StandIn> stand_in = {};
  };

  /// A dense tensor with a new block.
  static Tensor make(element::Type type, Shape shape, std::shared_ptr<std::byte> memory,
                     Pages pages, Record record);
  /// The same elements with a block, if they are worth one and have none. Unless their pages are
  /// `borrowed`, there is no other handle to them.
  static Tensor adopt(const Tensor& tensor, Pages pages, uint64_t id = 0);
  /// Null unless it is a view of a block.
  static WeightBlock* of(const Tensor& tensor);
  /// Null unless it has each of a block's elements once.
  static WeightBlock* of_whole(const Tensor& tensor);
  /// Grows whenever a form is added to any block.
  static int64_t forms_added();

  WeightBlock(std::shared_ptr<std::byte> memory, size_t size, Pages pages, Record record);

  uint64_t id() const { return record_.id; }
  int64_t offset_of(const Tensor& view) const;
  /// From now on the elements stay.
  void keep() {
    if (!is_kept_.load(std::memory_order_acquire)) bring_back(true);
  }

  /// A form lasts as long as a program has it, unless it came with the block or stands in for it.
  std::optional<PackedForm> find_form(uint64_t key) const;
  void add_form(uint64_t key, const PackedForm& form);
  void accept(StandIn stand_in);
  void set_summary(const WeightSummary& summary);
  /// With the forms that still exist, and no stand-in if the elements are kept.
  Record record() const;

 private:
  friend Tensor on_loan(const Tensor& weight);
  friend WeightSummary summary_of(const Tensor& compact);

  void bring_back(bool for_good);
  void end_loan();
  void release_if_idle();

  const std::shared_ptr<std::byte> memory_;
  const size_t size_;
  const Pages pages_;
  std::atomic<bool> is_kept_ = false;

  mutable std::mutex mutex_;
  Record record_;
  std::map<uint64_t, std::pair<std::weak_ptr<const std::byte>, size_t>> programs_forms_;
  int loans_ = 0;
  bool is_present_ = pages_ != Pages::absent;
};

/// The same elements, which are present for as long as the result or a view of it lives.
Tensor on_loan(const Tensor& weight);
/// Of a tensor that has no gaps, in any order.
WeightSummary summary_of(const Tensor& compact);
/// The same in every process for a tensor that has the same elements, and otherwise as good as
/// never.
uint64_t identity_of(const Tensor& tensor);

}  // namespace ferrule
