#pragma once

#include <map>
#include <memory>

#include "base/system/slabs.hpp"
#include "base/weights/weight_block.hpp"
#include "formats/stored/container.hpp"
#include "formats/stored/stored_model.hpp"

// A cache entry has each large weight's packed forms, and its elements only if none stands in.
namespace ferrule {

class WeightWriter {
 public:
  stored::TensorNote note(const Tensor& tensor, stored::ContainerWriter& container);
  /// Those with blocks, each once.
  const std::vector<Tensor>& weights() const { return weights_; }
  size_t form_count() const { return form_count_; }

 private:
  stored::Json place(const PackedForm& form, stored::ContainerWriter& container);

  std::map<const WeightBlock*, stored::TensorNote> notes_;
  std::map<const std::byte*, size_t> offsets_;
  std::vector<Tensor> weights_;
  size_t form_count_ = 0;
};

class WeightReader {
 public:
  explicit WeightReader(stored::Container& container) : container_(container) {}

  Tensor supply(element::Type type, const Shape& shape, const std::string& text,
                const SharedBytes& elements);
  std::vector<Tensor> weights() const;

 private:
  WeightBlock::Record record_in(const stored::Json& note);
  PackedForm form_at(const stored::Json& extent);
  std::shared_ptr<std::byte> room_for(size_t bytes);

  stored::Container& container_;
  std::map<uint64_t, Tensor> by_id_;
  Slabs room_;
};

}  // namespace ferrule
