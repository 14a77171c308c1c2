#include "exercises.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <future>
#include <thread>
#include <utility>

namespace ferrule::soak {
namespace {

using std::chrono::microseconds;

std::exception_ptr error_of(const auto& action) {
  try {
    action();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

/// Takes a request through a dialogue, and judges each call. Now and then a turn has a bad or an
/// endless input. After that, or a cancel, the same turn must still give its answer.
class Speaker {
 public:
  Speaker(const Entrant& entrant, Counts& counts, Dice& dice, bool may_be_cancelled)
      : subject_(*entrant.subject),
        name_(entrant.name),
        counts_(counts),
        dice_(dice.below(SIZE_MAX)),
        may_be_cancelled_(may_be_cancelled),
        dialogue_(dice_.pick(subject_.dialogues)) {}

  bool is_done() const { return turn_ == dialogue_.size(); }

  void prepare(InferRequest& request) {
    if (std::exchange(is_in_flight_, true)) report_fault(name_, "a call has not ended");
    if (std::exchange(is_new_turn_, false)) set_inputs(request, dialogue_[turn_]);
    is_spoilt_ = dice_.one_in(12);
    is_endless_ = !is_spoilt_ && may_be_cancelled_ && subject_.endless && dice_.one_in(3);
    request.set_input_tensor(0, is_spoilt_    ? subject_.spoiler
                                : is_endless_ ? subject_.endless
                                              : dialogue_[turn_].inputs[0]);
    ++counts_.started;
  }

  void judge(InferRequest& request, const std::exception_ptr& error) {
    if (!std::exchange(is_in_flight_, false)) report_fault(name_, "a call has ended twice");
    try {
      if (error) std::rethrow_exception(error);
    } catch (const Cancelled&) {
      if (!may_be_cancelled_) report_fault(name_, "a call has had another's cancel");
      ++counts_.cancelled;
      return;
    } catch (const Error& refusal) {
      if (!is_spoilt_) report_fault(name_, refusal.what());
      ++counts_.refused;
      return;
    }
    if (is_spoilt_ || is_endless_ || !has_answered(request, dialogue_[turn_]))
      report_fault(name_, fmt::format("turn {} has a wrong result", turn_));
    ++counts_.answered;
    ++turn_;
    is_new_turn_ = true;
  }

 private:
  const Subject& subject_;
  std::string name_;
  Counts& counts_;
  Dice dice_;
  bool may_be_cancelled_;
  const Dialogue& dialogue_;

  size_t turn_ = 0;
  bool is_new_turn_ = true;
  bool is_in_flight_ = false;
  bool is_spoilt_ = false;
  bool is_endless_ = false;
};

/// Cancels whatever the request is doing, at odd moments and less and less often, so that a call
/// gets through in the end.
std::jthread heckle(const InferRequest& request, Dice& dice) {
  return std::jthread(
      [request = request, own = Dice(dice.below(SIZE_MAX))](const std::stop_token& stop) mutable {
        for (int64_t patience = 50; !stop.stop_requested(); patience += patience / 4) {
          std::this_thread::sleep_for(microseconds(own.below(patience)));
          request.cancel();
        }
      });
}

class Exercise {
 public:
  Exercise(Stable& stable, Counts& counts, Dice& dice)
      : stable_(stable), counts_(counts), dice_(dice) {}

  void call() { call_on(stable_.any(dice_)); }

  void start_and_wait() {
    const Entrant entrant = stable_.any(dice_);
    InferRequest request = entrant.compiled.create_infer_request();
    const bool is_heckled = dice_.one_in(3);
    const std::jthread heckler = is_heckled ? heckle(request, dice_) : std::jthread();
    for (Speaker speaker(entrant, counts_, dice_, is_heckled); !speaker.is_done();) {
      speaker.prepare(request);
      request.start_async();
      speaker.judge(request, error_of([&] {
                      if (!request.wait_for(microseconds(dice_.below(100)))) request.wait();
                    }));
    }
  }

  void drop_a_request_in_flight() {
    Entrant entrant = own_or_shared();
    Speaker speaker(entrant, counts_, dice_, /*may_be_cancelled=*/true);
    InferRequest request = std::exchange(entrant.compiled, {}).create_infer_request();
    std::atomic<int> ends = 0;
    request.set_callback([&](const std::exception_ptr&) {
      ++ends;
      ++counts_.dropped;
    });
    speaker.prepare(request);
    request.start_async();
    request.cancel();
    request = {};
    if (ends != 1) report_fault(entrant.name, "a request has gone before its call has ended");
  }

  /// Each callback starts the next turn. The last drops the request, and perhaps the model with it.
  void chain_callbacks() {
    Entrant entrant = own_or_shared();
    Speaker speaker(entrant, counts_, dice_, /*may_be_cancelled=*/false);
    InferRequest request = std::exchange(entrant.compiled, {}).create_infer_request();
    const bool compiles_too = dice_.one_in(30);
    // Only the callback holds the promise, which so tells when the request is destroyed.
    auto witness = std::make_shared<std::promise<void>>();
    const std::future<void> destroyed = witness->get_future();
    request.set_callback([&, witness = std::move(witness)](const std::exception_ptr& error) {
      speaker.judge(request, error);
      if (!speaker.is_done()) {
        speaker.prepare(request);
        return request.start_async();
      }
      if (compiles_too) call_on(compile());
      request = {};
    });
    speaker.prepare(request);
    request.start_async();
    destroyed.wait();
  }

  /// The queue is waited for, or destroyed with jobs in flight, or destroyed by its last callback.
  void fill_a_queue() {
    Entrant entrant = own_or_shared();
    const Subject& subject = *entrant.subject;
    auto queue =
        std::make_shared<AsyncInferQueue>(std::exchange(entrant.compiled, {}), dice_.below(5));
    std::vector<std::atomic<int>> ends(1 + dice_.below(12));
    struct Job {
      const Turn* turn;
      std::atomic<int>* ends;
      std::shared_ptr<AsyncInferQueue> keeper;
    };
    auto witness = std::make_shared<std::promise<void>>();
    const std::future<void> destroyed = witness->get_future();
    queue->set_callback(
        [&, witness = std::move(witness)](InferRequest& request, const std::any& userdata) {
          const auto& job = std::any_cast<const Job&>(userdata);
          if (!has_answered(request, *job.turn))
            report_fault(entrant.name, "a job's result is wrong");
          request.reset_state();
          ++counts_.answered;
          ++*job.ends;
        });
    const int64_t ending = dice_.below(3);
    const Dialogue* dialogue = nullptr;
    for (std::atomic<int>& own : ends) {
      // The same shapes often, so that batches fill.
      if (dialogue == nullptr || dice_.one_in(3)) dialogue = &dice_.pick(subject.dialogues);
      const Turn& turn = dialogue->front();
      ++counts_.started;
      queue->start_async(turn.inputs, Job{&turn, &own, ending == 0 ? queue : nullptr});
    }
    if (ending == 1) queue->wait_all();
    queue.reset();
    destroyed.wait();
    if (!std::ranges::all_of(ends, [](const std::atomic<int>& own) { return own == 1; }))
      report_fault(entrant.name, "a job has not ended exactly once");
  }

  void replace_a_model() { stable_.admit(compile(), dice_); }

  void ask_a_model() {
    const Entrant entrant = stable_.any(dice_);
    if (entrant.compiled.explain().empty() ||
        entrant.compiled.get_property(optimal_number_of_infer_requests) < 1) {
      report_fault(entrant.name, "it has lost its settings");
    }
  }

 private:
  Entrant compile() {
    ++counts_.compiles;
    return stable_.compile(dice_);
  }

  Entrant own_or_shared() { return dice_.one_in(15) ? compile() : stable_.any(dice_); }

  void call_on(const Entrant& entrant) {
    InferRequest request = entrant.compiled.create_infer_request();
    const bool is_heckled = dice_.one_in(3);
    const std::jthread heckler = is_heckled ? heckle(request, dice_) : std::jthread();
    for (int64_t dialogues = 1 + dice_.below(3); dialogues > 0; --dialogues) {
      request.reset_state();
      for (Speaker speaker(entrant, counts_, dice_, is_heckled); !speaker.is_done();) {
        speaker.prepare(request);
        speaker.judge(request, error_of([&] { request.infer(); }));
      }
    }
  }

  Stable& stable_;
  Counts& counts_;
  Dice& dice_;
};

}  // namespace

void report_fault(std::string_view subject, std::string_view fault) {
  fmt::print(stderr, "{}: {}\n", subject, fault);
  std::abort();
}

void exercise(Stable& stable, Counts& counts, Dice& dice) {
  static constexpr std::array kUsual{&Exercise::call, &Exercise::start_and_wait,
                                     &Exercise::chain_callbacks, &Exercise::fill_a_queue};
  static constexpr std::array kRarer{&Exercise::replace_a_model, &Exercise::ask_a_model,
                                     &Exercise::drop_a_request_in_flight};
  (Exercise(stable, counts, dice).*(dice.one_in(4) ? dice.pick(kRarer) : dice.pick(kUsual)))();
}

}  // namespace ferrule::soak
