#pragma once

#include <filesystem>
#include <mutex>

#include "subjects.hpp"

namespace ferrule::soak {

struct Entrant {
  const Subject* subject;
  CompiledModel compiled;
  /// Its subject and device, for messages.
  std::string name;
};

/// The compiled models that all threads share. Some last the whole run, and the others are replaced
/// while they are in use.
class Stable {
 public:
  Stable();
  Stable(const Stable&) = delete;
  Stable& operator=(const Stable&) = delete;
  ~Stable();

  Entrant any(Dice& dice);
  /// For some device and settings, by one of the ways to a compiled model.
  Entrant compile(Dice& dice);
  void admit(Entrant entrant, Dice& dice);
  /// Leaves only those that last, so that what is in memory is the same each time.
  void dismiss_passers_by();

 private:
  Core core(Dice& dice);

  const std::vector<Subject> subjects_ = make_subjects();
  /// By subject. Their compiled models share the forms of the weights.
  std::vector<std::shared_ptr<const Model>> models_;
  std::filesystem::path cache_folder_;
  std::vector<Entrant> lasting_;

  std::mutex mutex_;
  Core core_;
  std::vector<Entrant> passing_;
};

}  // namespace ferrule::soak
