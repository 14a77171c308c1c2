#include "runtime/executable.hpp"

#include <utility>

#include "base/checkpoints.hpp"
#include "runtime/streams.hpp"

namespace ferrule {
namespace {

class StreamRunner final : public Runner, Streams::Job {
 public:
  explicit StreamRunner(const Program& program)
      : streams_(program.streams()), execution_(program.create_execution()) {}

  void run(const Call& call) override {
    const StopScope cancellable(call.is_cancelled);
    run_on(Streams::Lease(streams_).stream(), call);
  }

  void start(const Call& call, Listener& listener) override {
    call_ = &call;
    listener_ = &listener;
    streams_.submit(*this);
  }

  std::span<const KvCache> caches() const override { return execution_->caches(); }
  const DeviceMemory* device_memory() const override { return execution_->device_memory(); }

 private:
  void run_on(int stream, Call call) {
    call.stream = stream;
    execution_->run(call);
  }

  void run(int stream) noexcept override {
    try {
      const StopScope cancellable(call_->is_cancelled);
      run_on(stream, *call_);
    } catch (...) {
      error_ = std::current_exception();
    }
  }

  void finish() noexcept override { listener_->on_finished(std::exchange(error_, nullptr)); }

  const Streams& streams_;
  std::unique_ptr<Execution> execution_;
  const Call* call_ = nullptr;
  Listener* listener_ = nullptr;
  std::exception_ptr error_;
};

class StreamedProgram final : public Executable {
 public:
  explicit StreamedProgram(std::unique_ptr<Program> program) : program_(std::move(program)) {}

  std::unique_ptr<Runner> create_runner() override {
    return std::make_unique<StreamRunner>(*program_);
  }
  Settings settings() const override { return program_->settings(); }

 private:
  std::unique_ptr<Program> program_;
};

}  // namespace

std::unique_ptr<Executable> make_executable(std::unique_ptr<Program> program) {
  return std::make_unique<StreamedProgram>(std::move(program));
}

}  // namespace ferrule
