#include "stable.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <sstream>
#include <utility>

namespace ferrule::soak {
namespace {

// With a single member AUTO and MULTI step aside, so BATCH serves as a second. AUTO then lets the
// CPU stand in, and hands over while calls run.
constexpr std::array kDevices{
    "CPU",        "CPU",         "AUTO:CPU", "AUTO:BATCH:CPU(2),CPU", "MULTI:BATCH:CPU(2),CPU",
    "HETERO:CPU", "BATCH:CPU(3)"};
constexpr size_t kPassersBy = 6;

AnyMap settings_for(std::string_view device, bool wants_latency) {
  AnyMap settings{hint::performance_mode(wants_latency ? hint::PerformanceMode::LATENCY
                                                       : hint::PerformanceMode::THROUGHPUT)};
  if (device.find("BATCH") != std::string_view::npos) settings.insert(auto_batch_timeout(1));
  return settings;
}

}  // namespace

Stable::Stable()
    : cache_folder_(std::filesystem::temp_directory_path() /
                    fmt::format("ferrule-soak-{}", getpid())) {
  for (const Subject& subject : subjects_) {
    models_.push_back(subject.make());
    for (const std::string device : {"CPU", "MULTI:BATCH:CPU(2),CPU"}) {
      const AnyMap settings = settings_for(device, device == "CPU");
      lasting_.push_back({&subject, core_.compile_model(models_.back(), device, settings),
                          fmt::format("{} on {}", subject.name, device)});
    }
  }
}

Stable::~Stable() { std::filesystem::remove_all(cache_folder_); }

Entrant Stable::any(Dice& dice) {
  const std::lock_guard lock(mutex_);
  return dice.pick(passing_.empty() || dice.one_in(3) ? lasting_ : passing_);
}

Core Stable::core(Dice& dice) {
  Core fresh;
  if (dice.one_in(4)) return fresh;
  const std::lock_guard lock(mutex_);
  if (dice.one_in(10)) std::swap(core_, fresh);
  return core_;
}

Entrant Stable::compile(Dice& dice) {
  const std::string device = dice.pick(kDevices);
  AnyMap settings = settings_for(device, dice.one_in(2));
  if (dice.one_in(3)) {
    // Too small for all the entries, so that they are evicted while others read them.
    settings.insert({cache_dir(cache_folder_.string()), cache_size_limit(4 << 20)});
  }
  if (dice.one_in(5)) settings.insert(enable_profiling(true));

  if (dice.one_in(4)) {
    const Entrant& source = dice.pick(lasting_);
    std::stringstream exported;
    source.compiled.export_model(exported);
    return {source.subject, core(dice).import_model(exported, device, settings),
            fmt::format("{}, imported for {}", source.name, device)};
  }
  const int64_t index = dice.below(subjects_.size());
  const Subject& subject = subjects_[index];
  const std::shared_ptr<const Model> model = dice.one_in(3) ? subject.make() : models_[index];
  return {&subject, core(dice).compile_model(model, device, settings),
          fmt::format("{} on {}", subject.name, device)};
}

void Stable::admit(Entrant entrant, Dice& dice) {
  const std::lock_guard lock(mutex_);
  std::swap(entrant, passing_.size() < kPassersBy ? passing_.emplace_back() : dice.pick(passing_));
}

void Stable::dismiss_passers_by() {
  const std::lock_guard lock(mutex_);
  passing_.clear();
}

}  // namespace ferrule::soak
