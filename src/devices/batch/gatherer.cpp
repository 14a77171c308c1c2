#include "devices/batch/gatherer.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/checkpoints.hpp"

namespace ferrule::batch {
namespace {

bool have_same_shapes(const Ticket& a, const Ticket& b) {
  return std::ranges::equal(a.call->inputs, b.call->inputs, {}, &Tensor::get_shape,
                            &Tensor::get_shape);
}

}  // namespace

class Gatherer::Passenger final : public Runner {
 public:
  explicit Passenger(Gatherer& gatherer) : gatherer_(gatherer) {}

  void run(const Call& call) override {
    Ticket ticket{&call};
    gatherer_.run(ticket);
    if (ticket.error) std::rethrow_exception(ticket.error);
  }
  void start(const Call& call, Listener& listener) override {
    gatherer_.start(ticket_.emplace(&call, &listener));
  }

 private:
  Gatherer& gatherer_;
  std::optional<Ticket> ticket_;
};

/// Runs whichever asynchronous group is ready first. There is one of these for each such group.
class Gatherer::Errand final : public Streams::Job {
 public:
  explicit Errand(Gatherer& gatherer) : gatherer_(gatherer) {}

  void run(int /*stream*/) noexcept override {
    std::unique_lock lock(gatherer_.room_.get().mutex);
    group_ = gatherer_.take_group(lock, nullptr);
    gatherer_.serve(lock, *group_);
  }

  void finish() noexcept override {
    const std::unique_ptr<Errand> self(this);
    for (Ticket* ticket : group_->tickets)
      ticket->listener->on_finished(std::exchange(ticket->error, nullptr));
  }

 private:
  Gatherer& gatherer_;
  SharedGroup group_;
};

// With a thread to spare, the next batch need not wait for the callbacks of the last.
Gatherer::Gatherer(Executable& batched, int64_t size, int64_t lanes, Duration timeout)
    : batched_(batched),
      size_(size),
      lanes_(lanes),
      timeout_(timeout),
      threads_(std::vector(lanes + 1, allowed_cpus())) {}

std::unique_ptr<Runner> Gatherer::create_runner() { return std::make_unique<Passenger>(*this); }

void Gatherer::run(Ticket& ticket) {
  std::unique_lock lock(room_.get().mutex);
  const SharedGroup group = join(ticket);
  if (group->tickets.size() > 1) {
    const auto is_done = [&] { return group->is_done; };
    ticket.is_withdrawn = !wait_unless_interrupted(group->done, lock, is_done);
    return group->done.wait(lock, is_done);
  }
  serve(lock, *take_group(lock, group.get()));
  group->is_done = true;
  group->done.notify_all();
}

void Gatherer::start(Ticket& ticket) {
  Room& room = room_.get();
  const std::lock_guard lock(room.mutex);
  if (join(ticket)->tickets.size() > 1) return;
  try {
    auto errand = std::make_unique<Errand>(*this);
    threads_.submit(*errand);
    std::ignore = errand.release();
  } catch (...) {  // no thread could be started
    room.groups.pop_back();
    throw;
  }
}

Gatherer::SharedGroup Gatherer::join(Ticket& ticket) {
  Room& room = room_.get();
  const bool is_async = ticket.listener != nullptr;
  const auto found = std::ranges::find_if(room.groups, [&](const SharedGroup& group) {
    return group->is_async == is_async && std::ssize(group->tickets) < size_ &&
           have_same_shapes(*group->tickets.front(), ticket);
  });
  const SharedGroup& group =
      found != room.groups.end() ? *found : room.groups.emplace_back(new Group{is_async});
  group->tickets.push_back(&ticket);
  if (std::ssize(group->tickets) == size_) room.changed.notify_all();
  return group;
}

// Waits for a lane, and for `own` to be the oldest synchronous group that is ready. Without `own`,
// it takes the oldest asynchronous one that is.
Gatherer::SharedGroup Gatherer::take_group(std::unique_lock<std::mutex>& lock, const Group* own) {
  Room& room = room_.get();
  for (;;) {
    Duration pause = kLookInterval;
    const auto ready = std::ranges::find_if(room.groups, [&](const SharedGroup& group) {
      if (group->is_async != (own == nullptr)) return false;
      const Duration left = timeout_.load() - (Clock::now() - group->opened);
      if (left <= Duration::zero()) return true;
      pause = std::min(pause, left);
      return std::ssize(group->tickets) == size_ ||
             std::ranges::any_of(group->tickets, &Ticket::is_unwanted);
    });
    if (ready != room.groups.end() && (own == nullptr || own == ready->get()) &&
        room.busy_lanes < lanes_) {
      SharedGroup group = *ready;
      room.groups.erase(ready);
      if (++room.busy_lanes < lanes_) room.changed.notify_all();
      return group;
    }
    room.changed.wait_for(lock, pause);
    if (own == nullptr) continue;
    Ticket& caller = *own->tickets.front();
    lock.unlock();
    caller.is_withdrawn = is_interrupted();
    lock.lock();
  }
}

void Gatherer::serve(std::unique_lock<std::mutex>& lock, const Group& group) {
  Room& room = room_.get();
  if (room.idle_lanes.empty()) room.idle_lanes.push_back(std::make_unique<Lane>(batched_));
  std::unique_ptr<Lane> lane = std::move(room.idle_lanes.back());
  room.idle_lanes.pop_back();
  lock.unlock();
  {
    // What interrupts this thread concerns only its own call, if it has one.
    const Interruption once_nobody_waits([&] {
      if (!group.is_async) group.tickets.front()->is_withdrawn = is_interrupted();
      return std::ranges::all_of(group.tickets, &Ticket::is_unwanted);
    });
    lane->run(group.tickets);
  }
  lock.lock();
  room.idle_lanes.push_back(std::move(lane));
  --room.busy_lanes;
  room.changed.notify_all();
}

}  // namespace ferrule::batch
