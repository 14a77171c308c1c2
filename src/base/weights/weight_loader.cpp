#include "base/weights/weight_loader.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include "base/arithmetic.hpp"
#include "base/digest.hpp"
#include "base/system/bulk_work.hpp"
#include "base/system/memory.hpp"

namespace ferrule {
namespace {

// It is still in the second level of cache when it is summarised.
constexpr int64_t kPieceBytes = 256 << 10;

}  // namespace

// A count alone would not do: a model from the cache has the ids of the process that wrote it.
uint64_t new_weight_id() {
  static std::atomic<int64_t> count = 0;
  const std::array<int64_t, 2> marks{++count,
                                     std::chrono::system_clock::now().time_since_epoch().count()};
  return checksum_of(std::as_bytes(std::span(marks))) | 1;  // 0 is for none
}

Tensor WeightLoader::add(element::Type type, Shape shape, std::span<const std::byte> elements,
                         const Source& source) {
  if (elements.size() < WeightBlock::kLeastBytes) {
    Tensor tensor(type, std::move(shape));
    std::ranges::copy(elements, static_cast<std::byte*>(tensor.data()));
    return tensor;
  }
  std::shared_ptr<std::byte> memory =
      place(elements.size(), std::to_address(source.bytes.end()) - elements.data());
  std::byte* first = memory.get();
  const Tensor tensor = WeightBlock::make(type, std::move(shape), std::move(memory),
                                          WeightBlock::Pages::owned, {new_weight_id()});
  pending_.push_back({tensor, first, elements, source.file});
  return tensor;
}

Tensor WeightLoader::add(const Tensor& decoded) {
  return WeightBlock::adopt(decoded, WeightBlock::Pages::owned, new_weight_id());
}

// A huge page is free again only when all of it is, so those that keep their pages lie elsewhere.
std::shared_ptr<std::byte> WeightLoader::place(size_t bytes, size_t bytes_to_come) {
  if (bytes < WeightBlock::kLeastReleasedBytes) return allocate(bytes);
  // A sixteenth more, for the rounding up to pages.
  return slabs_.take(round_up(static_cast<int64_t>(bytes), page_size()),
                     bytes_to_come + bytes_to_come / 16);
}

void WeightLoader::finish() {
  struct Piece {
    const Pending* weight;
    Interval bytes;
    WeightSummary summary = {};
  };
  std::vector<Piece> pieces;
  size_t total = 0;
  const MappedFile* last_file = nullptr;
  for (const Pending& weight : pending_) {
    const int64_t size = std::ssize(weight.elements), count = ceil_div(size, kPieceBytes);
    for (int64_t i = 0; i < count; ++i)
      pieces.push_back({&weight, even_part(size, count, i, kCacheLine)});
    total += weight.elements.size();
    // What was mapped to find the weights would otherwise be resident beside their copies.
    if (weight.file != nullptr && std::exchange(last_file, weight.file) != weight.file)
      release_pages(weight.file->bytes());
  }

  share_bulk_work(total, std::ssize(pieces), [&](int64_t index) {
    auto& [weight, bytes, summary] = pieces[index];
    const auto from = weight->elements.subspan(bytes.begin, bytes.size());
    std::byte* to = weight->memory + bytes.begin;
    if (weight->file != nullptr) {
      weight->file->read(from, to);
    } else {
      std::ranges::copy(from, to);
    }
    summary = WeightSummary::of(weight->tensor.get_element_type(), {to, from.size()});
  });

  auto piece = pieces.begin();
  for (const Pending& weight : pending_) {
    WeightSummary summary;
    for (; piece != pieces.end() && piece->weight == &weight; ++piece) summary.add(piece->summary);
    WeightBlock::of(weight.tensor)->set_summary(summary);
  }
  slabs_.stop_huge_pages();
  slabs_ = {};
  pending_.clear();
}

}  // namespace ferrule
