#include "api/cached_weights.hpp"

#include "base/arithmetic.hpp"
#include "base/system/memory.hpp"
#include "base/tensor_access.hpp"
#include "base/weights/weight_loader.hpp"
#include "devices/cpu/unpackers.hpp"
#include "formats/stored/manifest.hpp"

namespace ferrule {

stored::TensorNote WeightWriter::note(const Tensor& tensor, stored::ContainerWriter& container) {
  if (tensor.get_byte_size() < WeightBlock::kLeastBytes) return {};
  const WeightBlock* block = tensor.is_continuous() ? WeightBlock::of_whole(tensor) : nullptr;
  // It gets a block when the entry is opened, and forms from the process that opens it.
  if (block == nullptr) return {stored::Json{{"id", new_weight_id()}}.dump()};
  if (notes_.contains(block)) return notes_.at(block);

  const WeightBlock::Record record = block->record();
  stored::Json note{{"id", record.id}};
  if (record.summary) {
    const auto& [zeros, has_huge, fits_bf16, fits_f16] = *record.summary;
    note["summary"] = {zeros, has_huge, fits_bf16, fits_f16};
  }
  for (const auto& [key, form] : record.forms)
    note["forms"].push_back({key, place(form, container)});
  if (const std::optional<StandIn>& stand_in = record.stand_in) {
    note["stand_in"] = {stand_in->unpacker->name, std::vector<int64_t>(stand_in->parameters),
                        place(stand_in->form, container)};
  }
  weights_.push_back(tensor);
  form_count_ += record.forms.size();
  return notes_[block] = {note.dump(), record.stand_in.has_value()};
}

stored::Json WeightWriter::place(const PackedForm& form, stored::ContainerWriter& container) {
  const auto [entry, is_new] = offsets_.try_emplace(form.memory.get());
  const auto fetch = [form] { return SharedBytes{{form.memory.get(), form.size}, form.memory}; };
  if (is_new) entry->second = container.add_blob(form.size, fetch).offset;
  return {entry->second, form.size};
}

Tensor WeightReader::supply(element::Type type, const Shape& shape, const std::string& text,
                            const SharedBytes& elements) {
  if (text.empty()) return stored::tensor_in_place(type, shape, text, elements);
  WeightBlock::Record record = record_in(stored::Json::parse(text));
  const int64_t count = element_count(shape);
  Tensor& weight = by_id_[record.id];
  if (weight) {
    require(weight.get_element_type() == type && weight.get_size() == count,
            "it is damaged: two weights have one id");
    return with_view(weight, View::dense(shape));
  }
  require(!record.summary || (record.summary->zeros >= 0 && record.summary->zeros <= count),
          "it is damaged: a weight has more zeros than elements");
  if (record.stand_in) {
    cpu::require_stands_in(*record.stand_in, type, count);
    return weight = WeightBlock::make(type, shape, room_for(count * element::size_of(type)),
                                      WeightBlock::Pages::absent, std::move(record));
  }
  require(elements.owner != nullptr, "a weight has neither elements nor a stand-in");
  return weight = WeightBlock::make(type, shape,
                                    {elements.owner, const_cast<std::byte*>(elements.bytes.data())},
                                    WeightBlock::Pages::mapped, std::move(record));
}

std::vector<Tensor> WeightReader::weights() const {
  std::vector<Tensor> weights;
  weights.reserve(by_id_.size());
  for (const auto& [id, weight] : by_id_) weights.push_back(weight);
  return weights;
}

WeightBlock::Record WeightReader::record_in(const stored::Json& note) {
  using stored::integer_from;
  WeightBlock::Record record{static_cast<uint64_t>(integer_from(note.at("id")))};
  if (note.contains("summary")) {
    const stored::Json& summary = note["summary"];
    record.summary = {integer_from(summary.at(0)), summary.at(1), summary.at(2), summary.at(3)};
  }
  if (note.contains("forms")) {
    for (const stored::Json& form : note["forms"])
      record.forms[integer_from(form.at(0))] = form_at(form.at(1));
  }
  if (note.contains("stand_in")) {
    const stored::Json& stand_in = note["stand_in"];
    record.stand_in = {&cpu::unpacker_named(stand_in.at(0).get<std::string>()),
                       stored::integers_from(stand_in.at(1)), form_at(stand_in.at(2))};
  }
  return record;
}

PackedForm WeightReader::form_at(const stored::Json& extent) {
  const size_t offset = stored::integer_from(extent.at(0));
  const size_t length = stored::integer_from(extent.at(1));
  const auto [bytes, owner] = container_.take_blob({offset, length});
  return {{owner, bytes.data()}, bytes.size()};
}

// Only addresses, unless a weight is ever brought back.
std::shared_ptr<std::byte> WeightReader::room_for(size_t bytes) {
  std::shared_ptr<std::byte> room = room_.take(round_up(static_cast<int64_t>(bytes), page_size()),
                                               container_.file().bytes.size());
  room_.stop_huge_pages();
  return room;
}

}  // namespace ferrule
