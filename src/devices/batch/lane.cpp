#include "devices/batch/lane.hpp"

#include <algorithm>

#include "devices/virtual/reuse.hpp"

namespace ferrule::batch {
namespace {

/// False if the ticket is unwanted or `action` throws, which is then the ticket's error.
bool attempt(Ticket& ticket, const auto& action) {
  try {
    if (ticket.is_unwanted()) throw Interrupted();
    action();
  } catch (...) {
    ticket.error = std::current_exception();
  }
  return !ticket.error;
}

}  // namespace

void Lane::run(std::vector<Ticket*> tickets) noexcept {
  erase_if(tickets, [](Ticket* ticket) { return !attempt(*ticket, [] {}); });
  try {
    if (tickets.size() > 1) return run_together(tickets);
  } catch (...) {  // NOLINT(bugprone-empty-catch)
    // One request's bad input is no fault of the others', so each finds out for itself.
  }
  for (Ticket* const& ticket : tickets) attempt(*ticket, [&] { run_together({&ticket, 1}); });
}

void Lane::run_together(std::span<Ticket* const> tickets) {
  if (!runner_) runner_ = batched_.create_runner();
  stack_inputs(tickets);
  profile_.clear();
  const OutputAllocator allocate = [&](size_t index, element::Type type, const Shape& shape) {
    outputs_.resize(std::max(outputs_.size(), index + 1));
    return reuse(outputs_[index], type, shape);
  };
  const std::atomic<bool> never = false;
  runner_->run({0, inputs_, allocate, tickets.size() == 1 ? tickets[0]->call->is_cancelled : never,
                profile_});
  for (size_t i = 0; i < tickets.size(); ++i)
    attempt(*tickets[i], [&] { hand_out(i, *tickets[i]->call); });
}

void Lane::stack_inputs(std::span<Ticket* const> tickets) {
  const std::span<const Tensor> examples = tickets.front()->call->inputs;
  inputs_.resize(examples.size());
  for (size_t i = 0; i < examples.size(); ++i) {
    Shape shape = examples[i].get_shape();
    shape.insert(shape.begin(), std::ssize(tickets));
    auto* next =
        static_cast<std::byte*>(reuse(inputs_[i], examples[i].get_element_type(), shape).data());
    for (const Ticket* ticket : tickets) {
      const Tensor& input = ticket->call->inputs[i];
      next = std::copy_n(static_cast<const std::byte*>(input.data()), input.get_byte_size(), next);
    }
  }
}

void Lane::hand_out(size_t position, const Call& call) const {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Shape& shape = outputs_[i].get_shape();
    const Tensor output =
        call.allocate_output(i, outputs_[i].get_element_type(), {shape.begin() + 1, shape.end()});
    const size_t bytes = output.get_byte_size();
    std::copy_n(static_cast<const std::byte*>(outputs_[i].data()) + position * bytes, bytes,
                static_cast<std::byte*>(output.data()));
  }
  call.profile.insert(call.profile.end(), profile_.begin(), profile_.end());
}

}  // namespace ferrule::batch
