#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ferrule/core.hpp"

namespace ferrule::cli {

/// One of the two ways to run a model that `check` compares.
class Side {
 public:
  /// Each word is a device, KEY=VALUE or FILE.json. `role` names the side in errors.
  Side(std::string role, const std::vector<std::string>& words, std::string default_device);

  const std::string& role() const { return role_; }
  const std::string& device() const { return device_; }
  /// The device, and then the other words.
  std::string describe() const;

  /// A compiled model, and a request that has run once.
  struct Run {
    CompiledModel compiled;
    InferRequest request;
  };
  Run run(const Core& core, const std::shared_ptr<const Model>& model,
          const std::vector<Tensor>& inputs) const;

 private:
  std::string role_;
  std::string device_;
  std::vector<std::string> other_words_;
  AnyMap config_;
};

}  // namespace ferrule::cli
