#include "api/compilation.hpp"

#include "api/cache_entry.hpp"
#include "api/cache_settings.hpp"
#include "api/fingerprints.hpp"
#include "api/model_internals.hpp"
#include "api/stateful_model.hpp"

namespace ferrule {
namespace {

/// A device with the user's settings, and under them those of an export.
class Destination {
 public:
  Destination(DeviceRegistry& devices, const std::string& device, Config config,
              const std::vector<GivenSection>& exported) {
    for (const GivenSection& section : exported) {
      for (const auto& [key, value] : section.settings) {
        // It may come from another release or another CPU. Other devices adjust what they lack.
        try {
          const GivenSection one{section.rank, section.device, section.scope, {{key, value}}};
          Config alone;
          alone.add_exported({.settings = one.settings});
          devices.open("CPU", alone).describe();
          config.add_exported(one);
        } catch (const Error& error) {
          warnings_.push_back(fmt::format("Skipped a setting of the export: {}.", error.what()));
        }
      }
    }
    target_ = devices.open(device, config);
  }

  const Config& config() const { return target_.config; }

  Compiled compile(const Model& model) const {
    return {model, target_.config, compile_with_state(target_, model), false, {}, warnings_};
  }

 private:
  Target target_;
  std::vector<std::string> warnings_;
};

/// One compilation for a device that has a cache folder.
class CachedCompilation {
 public:
  CachedCompilation(const ModelInput& input, DeviceRegistry& devices, const std::string& device,
                    const Config& config, const CacheFolder& folder)
      : input_(input),
        devices_(devices),
        device_(device),
        config_(config),
        folder_(folder),
        notes_(folder) {}

  Compiled run() {
    Compiled compiled = find_or_compile();
    if (notes_.has_written()) folder_.trim();
    return compiled;
  }

 private:
  Compiled find_or_compile() {
    if (const std::optional<Fingerprint> known = recall()) {
      if (std::optional<Compiled> hit = load(*known, nullptr)) return std::move(*hit);
    }
    FileLog files;
    const std::shared_ptr<const Model> model = input_.read(files);
    const Destination to = destination(ModelInternals::exported_settings(*model));
    Fingerprint fingerprint;
    try {
      fingerprint = Fingerprint::of(*model);
    } catch (const Error& error) {
      return with_warning(to.compile(*model), error);
    }
    remember(files, fingerprint);
    if (std::optional<Compiled> hit = load(fingerprint, model.get())) return std::move(*hit);
    return store(entry_for(fingerprint, to), to.compile(*model));
  }

  std::optional<Fingerprint> recall() {
    if (const auto* path = std::get_if<std::filesystem::path>(&input_.place))
      return notes_.recall(*path);
    if (const auto* bytes = std::get_if<Bytes>(&input_.place))
      return notes_.recall_bytes(bytes_digest_ = digest_of_parts({*bytes}));
    return std::nullopt;
  }

  void remember(const FileLog& files, const Fingerprint& fingerprint) {
    if (std::holds_alternative<std::filesystem::path>(input_.place))
      notes_.remember(files, fingerprint);
    // The bytes may be the mapping of a file that has been written meanwhile.
    if (const auto* bytes = std::get_if<Bytes>(&input_.place);
        bytes != nullptr && digest_of_parts({*bytes}) == bytes_digest_)
      notes_.remember_bytes(bytes_digest_, fingerprint);
  }

  Destination destination(const std::vector<GivenSection>& exported) const {
    return {devices_, device_, config_, exported};
  }

  std::shared_ptr<CacheEntry> entry_for(const Fingerprint& fingerprint,
                                        const Destination& to) const {
    AnyMap identity = cache_circumstances(to.config(), devices_);
    identity["model"] = fingerprint.digest;
    return std::make_shared<CacheEntry>(folder_, std::move(identity));
  }

  // A model that has been `read` keeps all but its weights, such as its nodes' notes.
  std::optional<Compiled> load(const Fingerprint& fingerprint, const Model* read) {
    const Destination to = destination(fingerprint.exported_settings);
    const std::shared_ptr<CacheEntry> entry = entry_for(fingerprint, to);
    std::optional<stored::StoredModel> contents;
    try {
      contents = entry->open();
    } catch (const Error& error) {
      why_unusable_ = error.what();
    }
    if (!contents) return std::nullopt;
    contents->settings = fingerprint.exported_settings;
    Model model = read != nullptr ? *read : *ModelInternals::from_stored(*contents);
    ModelInternals::replace_source(model, contents->source);
    Compiled compiled = to.compile(model);
    compiled.is_from_cache = true;
    compiled.cache_entry = entry;
    compiled.remarks.push_back(fmt::format("Cache hit: loaded from '{}'.", entry->path().string()));
    return compiled;
  }

  // After compiling, so that a model that fails leaves no entry->
  Compiled store(const std::shared_ptr<CacheEntry>& entry, Compiled compiled) const {
    compiled.remarks.push_back(
        why_unusable_.empty()
            ? fmt::format("Cache miss: there was no '{}'.", entry->path().string())
            : fmt::format("Cache miss: '{}' had to be rebuilt, since {}.", entry->path().string(),
                          why_unusable_));
    try {
      entry->write(ModelInternals::to_stored(compiled.model));
      compiled.cache_entry = entry;
    } catch (const Error& error) {
      return with_warning(std::move(compiled), error);
    }
    return compiled;
  }

  Compiled with_warning(Compiled compiled, const Error& cause) const {
    compiled.warnings.push_back(fmt::format("{}: the model cannot be kept in '{}': {}.",
                                            cache_dir.name(), folder_.path().string(),
                                            cause.what()));
    return compiled;
  }

  const ModelInput& input_;
  DeviceRegistry& devices_;
  const std::string& device_;
  const Config& config_;
  const CacheFolder& folder_;
  FingerprintNotes notes_;
  Digest bytes_digest_;
  std::string why_unusable_;
};

}  // namespace

void Compiled::update_cache() const noexcept {
  try {
    if (cache_entry) cache_entry->add_new_forms();
  } catch (const std::exception& error) {
    config.settings().log(
        log::Level::WARNING,
        fmt::format("{}: the packed weights cannot be kept in '{}': {}.", cache_dir.name(),
                    cache_entry->path().string(), error.what()));
  }
}

Compiled compile_input(const ModelInput& input, DeviceRegistry& devices, const std::string& device,
                       const Config& config) {
  if (const auto folder = find_cache_folder(devices.open(device, config).config, devices))
    return CachedCompilation(input, devices, device, config, *folder).run();
  FileLog files;
  const std::shared_ptr<const Model> model = input.read(files);
  return Destination(devices, device, config, ModelInternals::exported_settings(*model))
      .compile(*model);
}

}  // namespace ferrule
