#include "devices/gpu/cuda/stream.hpp"

#include "ferrule/error.hpp"

namespace ferrule::gpu::cuda {

Stream::Stream(CUcontext context) : context_(context) {
  const Current current(context);
  stream_ = {ask("create a stream", api().cuStreamCreate, CU_STREAM_NON_BLOCKING), {context}};
}

void Stream::wait() const { check(api().cuStreamSynchronize(handle()), "finish its work"); }

Event Stream::record(CUstream stream, CUevent_flags flags) const {
  Event event(ask("create an event", api().cuEventCreate, flags), {context_});
  check(api().cuEventRecord(event.get(), stream), "record an event");
  return event;
}

void Stream::follow_default_stream() const {
  const Event event = record(CU_STREAM_LEGACY, CU_EVENT_DISABLE_TIMING);
  check(api().cuStreamWaitEvent(handle(), event.get(), CU_EVENT_WAIT_DEFAULT),
        "wait for the default stream");
}

Event Stream::mark() const { return record(handle(), CU_EVENT_DEFAULT); }

Replay Stream::capture(const std::function<void()>& issue) const {
  const Api& cu = api();
  // The other modes would forbid allocations, to the libraries or to all the process's threads.
  check(cu.cuStreamBeginCapture(handle(), CU_STREAM_CAPTURE_MODE_RELAXED), "begin a capture");
  const auto end = [&] {
    CUgraph graph = nullptr;
    const bool is_valid = cu.cuStreamEndCapture(handle(), &graph) == CUDA_SUCCESS;
    return Owned<CUgraph, &Api::cuGraphDestroy>(is_valid ? graph : nullptr, {context_});
  };
  try {
    issue();
  } catch (const Error&) {
    end();
    return nullptr;
  } catch (...) {
    end();
    throw;
  }
  const auto graph = end();
  CUgraphExec replay = nullptr;
  if (!graph || cu.cuGraphInstantiateWithFlags(&replay, graph.get(), 0) != CUDA_SUCCESS) {
    return nullptr;
  }
  return {replay, {context_}};
}

void Stream::replay(const Replay& replay) const {
  check(api().cuGraphLaunch(replay.get(), handle()), "launch a graph");
}

std::chrono::nanoseconds time_between(const Event& start, const Event& end) {
  const std::chrono::duration<double, std::milli> time(
      ask("time its work", api().elapsed_time, start.get(), end.get()));
  return std::chrono::round<std::chrono::nanoseconds>(time);
}

}  // namespace ferrule::gpu::cuda
