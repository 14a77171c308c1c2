#include "api/cache_entry.hpp"

#include "base/error.hpp"
#include "formats/stored/manifest.hpp"

namespace ferrule {
namespace {

constexpr const char* kEntryIdentity = "cached_for";

}  // namespace

CacheEntry::CacheEntry(CacheFolder folder, AnyMap identity)
    : folder_(std::move(folder)),
      identity_(std::move(identity)),
      key_(digest_of(stored::json_of(identity_).dump())) {}

std::optional<CacheEntry::Contents> CacheEntry::open() const {
  const std::optional<SharedBytes> file = folder_.map(CacheFolder::Kind::model, key_);
  if (!file) return std::nullopt;
  const auto container = std::make_shared<const stored::Container>(*file);
  const stored::Json& manifest = container->manifest();
  require(
      manifest.contains(kEntryIdentity) && manifest[kEntryIdentity] == stored::json_of(identity_),
      "it was made for another model, build, machine or settings");
  return Contents{container, stored::unpack(*container)};
}

void CacheEntry::write(const stored::StoredModel& model) const {
  stored::ContainerWriter container = stored::pack(model);
  container.manifest[kEntryIdentity] = stored::json_of(identity_);
  folder_.store(CacheFolder::Kind::model, key_, container.size(),
                [&](const ByteSink& sink) { container.write(sink); });
  folder_.trim();
}

}  // namespace ferrule
