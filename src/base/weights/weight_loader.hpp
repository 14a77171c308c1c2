#pragma once

#include <span>
#include <vector>

#include "base/system/mapped_file.hpp"
#include "base/system/slabs.hpp"
#include "base/weights/weight_block.hpp"

namespace ferrule {

/// For a `WeightBlock` that is one of a model's own weights.
uint64_t new_weight_id();

/// Copies a model's tensors into memory of its own, where nothing that later happens to the file
/// can reach them. The large ones become `WeightBlock`s, and are copied together, on several cores.
class WeightLoader {
 public:
  /// Where the bytes lie: a file, or else any memory. It has to last until `finish`.
  struct Source {
    std::span<const std::byte> bytes;
    const MappedFile* file = nullptr;

    Source(std::span<const std::byte> bytes) : bytes(bytes) {}
    Source(const MappedFile& file) : bytes(file.bytes()), file(&file) {}
  };

  /// `elements` are a part of the source, of the right size, and laid out as a tensor's are. A
  /// large tensor has them only after `finish`.
  Tensor add(element::Type type, Shape shape, std::span<const std::byte> elements,
             const Source& source);
  /// For a new tensor that the reader had to decode itself.
  Tensor add(const Tensor& decoded);
  /// Throws if a file has been cut short meanwhile.
  void finish();

 private:
  struct Pending {
    Tensor tensor;
    std::byte* memory;
    std::span<const std::byte> elements;
    const MappedFile* file;
  };

  std::shared_ptr<std::byte> place(size_t bytes, size_t bytes_to_come);

  std::vector<Pending> pending_;
  Slabs slabs_;
};

}  // namespace ferrule
