#include "devices/batch/batching.hpp"

#include "devices/batch/batched_graph.hpp"
#include "ferrule/device_failure.hpp"

namespace ferrule::batch {
namespace {

// A device's advice follows from the cost alone, so it is given no graph to compile.
int64_t advised_size(const TracedModel& model, const Target& target, int64_t most_requests) {
  const auto outline = std::make_shared<const TracedModel>(std::make_unique<Graph>(), model.cost());
  const std::optional<Any> advice =
      target.compile(outline)->settings().find(optimal_batch_size.name());
  require(advice.has_value(), "{0} has no {1}, so BATCH needs a size, as in BATCH:{0}(8)",
          target.name(), optimal_batch_size.name());
  return most_requests > 0 ? std::min(advice->as<int64_t>(), most_requests) : advice->as<int64_t>();
}

}  // namespace

Batching::Batching(const SharedModel& model, const Target& target, int64_t size,
                   const Settings& own)
    : size_(size > 0 ? size : advised_size(*model, target, own.get(hint::num_requests))) {
  try {
    compile_batched(*model, target, own);
  } catch (const DeviceFailure&) {
    throw;
  } catch (const Error& error) {
    obstacle_ = error.what();
    size_ = 1;
    target_ = target.compile(model);
  }
}

void Batching::compile_batched(const TracedModel& model, const Target& target,
                               const Settings& own) {
  require(own.get(hint::allow_auto_batching), "{} is NO", hint::allow_auto_batching.name());
  require(size_ > 1, "the size of a batch is 1");
  require(!model.is_staged(), "the model runs in stages, and requests may go different ways");
  target_ = target.compile(std::make_shared<const TracedModel>(
      batched_graph(model.graph()), model.cost().for_batch(size_), model.affinities()));
  gatherer_ = std::make_unique<Gatherer>(*target_, size_, lanes(),
                                         Gatherer::Duration(own.get(auto_batch_timeout)));
}

std::unique_ptr<Runner> Batching::create_runner() {
  return gatherer_ ? gatherer_->create_runner() : target_->create_runner();
}

void Batching::set_property(const PropertyEntry& entry) {
  target_->set_property(entry);
  if (entry.first != auto_batch_timeout.name()) return;
  new_timeout_ = entry.second.as<int64_t>();
  if (gatherer_) gatherer_->set_timeout(Gatherer::Duration(new_timeout_.load()));
}

void Batching::describe(Settings& settings) const {
  if (new_timeout_ >= 0)
    settings.settle(auto_batch_timeout.name(), new_timeout_.load(), "set_property");
  const int64_t cap = settings.get(hint::num_requests);
  const char* key = optimal_number_of_infer_requests.name();
  if (!gatherer_) {
    settings.settle(key, lanes(), "the device's");
    // It may name a node, and so hold anything.
    return settings.remark(fmt::format("Requests are not batched: {:?}.", obstacle_));
  }
  settings.settle(optimal_batch_size.name(), size_, "the size in force");
  settings.settle(
      key, cap > 0 ? std::max(size_, cap) : size_ * lanes(),
      cap > 0 ? hint::num_requests.name() : "a batch for each that the device asks for");
  settings.remark(fmt::format(
      "Up to {} requests whose inputs have the same shapes run as one, after at most {} ms.", size_,
      settings.get(auto_batch_timeout)));
  if (cap > 0 && cap < size_) {
    settings.warn(fmt::format("{} is {}, so no batch fills and each waits for the timeout.",
                              hint::num_requests.name(), cap));
  }
}

}  // namespace ferrule::batch
