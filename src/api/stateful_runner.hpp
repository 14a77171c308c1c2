#pragma once

#include <functional>
#include <optional>

#include "api/stateful_model.hpp"

namespace ferrule {

/// Keeps a request's variables, and adds them to each of its calls.
class StatefulRunner final : public Runner, Runner::Listener {
 public:
  /// Says for each variable whether it is reset. The runner that this gives computes the initial
  /// values of those, from the model's inputs and the other variables.
  using Initializers = std::function<std::unique_ptr<Runner>(const std::vector<bool>& are_reset)>;

  /// `ports` outlive this, and are those that `runner` takes.
  StatefulRunner(const DevicePorts& ports, std::unique_ptr<Runner> runner,
                 Initializers initializers);

  void run(const Call& call) override;
  void start(const Call& call, Runner::Listener& listener) override;

  const std::vector<StateVariable>& variables() const { return ports_.variables; }
  /// As `VariableState` has them.
  Tensor get(size_t index) const;
  void set(size_t index, const Tensor& value);
  void reset(size_t index) { values_[index] = {}; }

 private:
  void on_finished(std::exception_ptr error) noexcept override;

  Runner& begin(const Call& call);
  /// Null when the call is done.
  Runner* advance();
  void end();
  void prepare_initializer();
  void prepare_model();
  void make_call(size_t own_outputs);
  void check(size_t index, const Tensor& value) const;

  const DevicePorts& ports_;
  std::unique_ptr<Runner> runner_;
  Initializers initializers_;
  std::vector<bool> initialized_;  // the variables that `initializer_` is for
  std::unique_ptr<Runner> initializer_;
  /// An empty handle for one that is reset.
  std::vector<Tensor> values_;

  // The call in progress.
  const Call* outer_ = nullptr;
  Runner::Listener* listener_ = nullptr;
  bool is_initializing_ = false;
  std::vector<Tensor> next_values_;
  std::vector<Tensor> arguments_;
  std::vector<size_t> written_;  // the variable of each output after the model's own
  std::vector<KvCache> growing_;
  OutputAllocator allocate_;
  std::optional<Call> call_;
};

}  // namespace ferrule
