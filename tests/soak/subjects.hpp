#pragma once

#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "ferrule/ferrule.hpp"

// The models of the soak test, with inputs and right answers.
namespace ferrule::soak {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int64_t below(size_t limit) { return static_cast<int64_t>(engine_() % limit); }
  bool one_in(size_t chances) { return below(chances) == 0; }
  auto& pick(auto& choices) { return choices[below(std::size(choices))]; }

 private:
  std::mt19937_64 engine_;
};

using Tensors = std::vector<Tensor>;

struct Turn {
  /// An empty handle stands for the last turn's output in the same position.
  Tensors inputs;
  Tensors expected = {};
};

/// The calls that one request makes after a reset.
using Dialogue = std::vector<Turn>;

struct Subject {
  std::string name;
  /// A model with weights of its own.
  std::function<std::shared_ptr<Model>()> make;
  std::vector<Dialogue> dialogues;
  /// In the place of the first input, it passes the request's checks and fails the inference.
  Tensor spoiler;
  /// Likewise, but the inference never ends. Only a model with a loop has one.
  Tensor endless = {};
};

Subject convolutional();
Subject decoder();
Subject looping();
Subject stateful();
Subject quantized();

/// All of them, with what each turn gives on one thread while nothing else runs.
std::vector<Subject> make_subjects();

void set_inputs(InferRequest& request, const Turn& turn);
/// Within the rounding by which the CPU's techniques differ.
bool has_answered(InferRequest& request, const Turn& turn);

}  // namespace ferrule::soak
