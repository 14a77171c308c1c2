#include "api/cache_entry.hpp"

#include "api/cached_weights.hpp"
#include "base/error.hpp"
#include "formats/stored/manifest.hpp"

namespace ferrule {
namespace {

constexpr const char* kEntryIdentity = "cached_for";

size_t count_forms(const std::vector<Tensor>& weights) {
  size_t count = 0;
  for (const Tensor& weight : weights) count += WeightBlock::of(weight)->record().forms.size();
  return count;
}

}  // namespace

CacheEntry::CacheEntry(CacheFolder folder, AnyMap identity)
    : folder_(std::move(folder)),
      identity_(std::move(identity)),
      key_(digest_of(stored::json_of(identity_).dump())) {}

std::optional<stored::StoredModel> CacheEntry::open() {
  const std::optional<SharedBytes> file = folder_.map(CacheFolder::Kind::model, key_);
  if (!file) return std::nullopt;
  stored::Container container(*file);
  const stored::Json& manifest = container.manifest();
  require(
      manifest.contains(kEntryIdentity) && manifest[kEntryIdentity] == stored::json_of(identity_),
      "it was made for another model, build, machine or settings");
  WeightReader reader(container);
  model_ = stored::unpack(container, std::bind_front(&WeightReader::supply, &reader));
  weights_ = reader.weights();
  form_count_ = count_forms(weights_);
  return model_;
}

void CacheEntry::write(stored::StoredModel model) {
  model_ = std::move(model);
  WeightWriter writer;
  stored::ContainerWriter container =
      stored::pack(model_, std::bind_front(&WeightWriter::note, &writer));
  weights_ = writer.weights();
  form_count_ = writer.form_count();
  container.manifest[kEntryIdentity] = stored::json_of(identity_);
  folder_.store(CacheFolder::Kind::model, key_, container.size(),
                [&](const ByteSink& sink) { container.write(sink); });
  folder_.trim();
}

void CacheEntry::add_new_forms() {
  const int64_t added = WeightBlock::forms_added();
  if (forms_seen_.load(std::memory_order_relaxed) == added) return;
  // Other requests do not wait for the one that writes.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  forms_seen_.store(added, std::memory_order_relaxed);
  if (count_forms(weights_) > form_count_) write(model_);
}

}  // namespace ferrule
