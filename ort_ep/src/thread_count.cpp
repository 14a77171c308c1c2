#include "thread_count.hpp"

namespace ferrule::ort {
namespace {

// The options have no getter for it. But a session makes its thread pool before it reads its model,
// through a hook that the options name. So this starts one that has no model, and counts the calls.
// No thread is made.
int64_t count_threads(Ort::SessionOptions options) {
  int64_t threads = 1;  // the caller's
  options.SetCustomThreadCreationOptions(&threads)
      .SetCustomCreateThreadFn([](void* count, OrtThreadWorkerFn, void*) {
        ++*static_cast<int64_t*>(count);
        return static_cast<OrtCustomThreadHandle>(count);
      })
      .SetCustomJoinThreadFn([](OrtCustomThreadHandle) {})
      .SetExecutionMode(ORT_SEQUENTIAL)
      .SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL)
      .DisableProfiling();
  // A process has one environment, and this is another handle to it.
  OrtEnv* handle = nullptr;
  Ort::ThrowOnError(Ort::GetApi().CreateEnv(ORT_LOGGING_LEVEL_WARNING, "", &handle));
  const Ort::Env environment(handle);
  OrtSession* none = nullptr;
  const Ort::Status no_model(
      Ort::GetApi().CreateSessionFromArray(environment, "?", 1, options, &none));
  return threads;
}

}  // namespace

std::optional<int64_t> chosen_thread_count(Ort::ConstSessionOptions options) {
  Ort::SessionOptions unset = options.Clone();
  unset.SetIntraOpNumThreads(0);
  const int64_t count = count_threads(options.Clone());
  return count == count_threads(std::move(unset)) ? std::nullopt : std::optional(count);
}

}  // namespace ferrule::ort
