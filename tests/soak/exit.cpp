// Returns from `main` while static objects have work in flight, and while a thread that nobody
// joins compiles. It must print nothing, and exit with 0.
#include <fmt/core.h>

#include <atomic>
#include <latch>
#include <thread>

#include "subjects.hpp"

namespace ferrule::soak {
namespace {

constexpr size_t kJobs = 4;

/// It is made before the library's own statics, and so is destroyed after any of those would be.
struct Server {
  Core core;
  std::latch is_exiting{1};
  std::atomic<size_t> answered;
  InferRequest request;
  std::unique_ptr<AsyncInferQueue> queue;
  CompiledModel still_compiling;

  ~Server() {
    is_exiting.count_down();
    queue.reset();
    request = {};
    if (answered != kJobs + 1)
      fmt::print("{} of {} calls have ended\n", answered.load(), kJobs + 1);
  }
} server;

void leave_work_in_flight() {
  const Subject subject = looping();
  const Turn& turn = subject.dialogues[4].front();
  const CompiledModel compiled = server.core.compile_model(subject.make(), "CPU", num_streams(1));

  // It holds the only stream's thread, so the jobs have their stages to compile during the exit.
  server.request = compiled.create_infer_request();
  server.request.set_callback([](const std::exception_ptr& error) {
    server.is_exiting.wait();
    if (!error) ++server.answered;
  });
  set_inputs(server.request, subject.dialogues[0].front());
  server.request.start_async();
  server.queue = std::make_unique<AsyncInferQueue>(compiled, kJobs);
  server.queue->set_callback([](InferRequest&, const std::any&) { ++server.answered; });
  for (size_t job = 0; job < kJobs; ++job) server.queue->start_async(turn.inputs);

  std::thread([model = decoder().make()] {
    while (true) Core().compile_model(model, "CPU");
  }).detach();
  server.still_compiling = server.core.compile_model(decoder().make(), "AUTO:BATCH:CPU(2),CPU");
}

}  // namespace
}  // namespace ferrule::soak

int main() { ferrule::soak::leave_work_in_flight(); }
