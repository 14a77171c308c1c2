#include "api/stateful_runner.hpp"

#include <algorithm>

#include "api/ports.hpp"
#include "base/growing_tensor.hpp"
#include "base/scope_exit.hpp"
#include "ops/indexing.hpp"

namespace ferrule {
namespace {

// The tensor itself if they are all of its rows in order, as they are unless beams change places.
Tensor pick_rows(const Tensor& tensor, const Tensor& picker) {
  const Shape rows = to_vector<int64_t>(picker);
  Shape shape = tensor.get_shape();
  const int64_t count = std::exchange(shape[0], std::ssize(rows));
  if (rows == all_axes(count)) return tensor;
  Tensor picked(tensor.get_element_type(), shape);
  const auto row_of = [](const Tensor& x, int64_t row) {
    return with_view(x, view_of(x).sliced(0, row, 1));
  };
  for (int64_t i = 0; i < shape[0]; ++i) {
    copy_elements(row_of(tensor, ops::position_of(rows[i], count)), row_of(picked, i));
  }
  return picked;
}

}  // namespace

StatefulRunner::StatefulRunner(const DevicePorts& ports, std::unique_ptr<Runner> runner,
                               Initializers initializers)
    : ports_(ports),
      runner_(std::move(runner)),
      initializers_(std::move(initializers)),
      values_(ports.variables.size()) {}

Tensor StatefulRunner::get(size_t index) const {
  if (values_[index]) return clone(values_[index]);
  const Port& port = variables()[index].read;
  return make_zeros(port.get_element_type(), port.get_partial_shape().get_min_shape());
}

void StatefulRunner::set(size_t index, const Tensor& value) {
  require(value && !value.is_sequence() && is_on_host(value),
          "the variable '{}' needs an array in host memory", variables()[index].name);
  check(index, value);
  values_[index] = clone(value);
}

void StatefulRunner::check(size_t index, const Tensor& value) const {
  const Port& port = variables()[index].read;
  require(value.get_element_type() == port.get_element_type() &&
              port.get_partial_shape().accepts(value.get_shape()),
          "the variable '{}' is {} {}, and cannot take {} {}", variables()[index].name,
          port.get_element_type(), port.get_partial_shape().to_string(), value.get_element_type(),
          value.get_shape());
}

void StatefulRunner::run(const Call& call) {
  const ScopeExit finish([&] { end(); });
  for (Runner* next = &begin(call); next != nullptr; next = advance()) next->run(call_.value());
}

void StatefulRunner::start(const Call& call, Runner::Listener& listener) {
  listener_ = &listener;
  try {
    Runner& first = begin(call);
    first.start(call_.value(), *this);
  } catch (...) {
    end();
    throw;
  }
}

void StatefulRunner::on_finished(std::exception_ptr error) noexcept {
  try {
    if (Runner* next = error ? nullptr : advance()) return next->start(call_.value(), *this);
  } catch (...) {
    error = std::current_exception();
  }
  end();
  listener_->on_finished(std::move(error));
}

Runner& StatefulRunner::begin(const Call& call) {
  outer_ = &call;
  next_values_ = values_;
  is_initializing_ = !std::ranges::all_of(values_, &Tensor::operator bool);
  is_initializing_ ? prepare_initializer() : prepare_model();
  return is_initializing_ ? *initializer_ : *runner_;
}

Runner* StatefulRunner::advance() {
  for (const size_t index : written_) check(index, next_values_[index]);
  if (!std::exchange(is_initializing_, false)) {
    values_.swap(next_values_);
    return nullptr;
  }
  prepare_model();
  return runner_.get();
}

// Nothing that the call has borrowed is kept, nor a cache that would stop another from growing.
void StatefulRunner::end() {
  arguments_.clear();
  next_values_.clear();
}

void StatefulRunner::prepare_initializer() {
  arguments_.assign(outer_->inputs.begin(), outer_->inputs.end());
  written_.clear();
  growing_.clear();
  std::vector<bool> are_reset(values_.size());
  for (size_t i = 0; i < values_.size(); ++i) {
    are_reset[i] = !values_[i];
    are_reset[i] ? written_.push_back(i) : arguments_.push_back(continuous(values_[i]));
  }
  if (are_reset != initialized_) initializer_ = initializers_(are_reset);
  initialized_ = std::move(are_reset);
  make_call(0);
}

void StatefulRunner::prepare_model() {
  arguments_.assign(outer_->inputs.begin(), outer_->inputs.end());
  written_.clear();
  growing_.clear();
  const size_t own_inputs = arguments_.size();
  for (size_t i = 0; i < variables().size(); ++i) {
    const StateVariable& variable = variables()[i];
    if (!variable.picker.empty()) {
      const Tensor& picker = arguments_[Ports{ports_.inputs}.index_of(variable.picker)];
      next_values_[i] =
          concerning(variable.picker, [&] { return pick_rows(next_values_[i], picker); });
    }
    arguments_.push_back(next_values_[i]);
    if (!variable.assigned.empty()) written_.push_back(i);
  }

  const size_t own_outputs = ports_.outputs.size() - written_.size();
  for (const KvCache& cache : runner_->caches()) {
    if (cache.input < own_inputs || cache.output < own_outputs) continue;
    // What has just been made has no room after it, and may well be made anew next time too.
    Tensor& past = arguments_[cache.input];
    const Tensor& kept = values_[cache.input - own_inputs];
    if (!kept || past.get_size() == 0 || past.data() != kept.data()) continue;
    past = as_growing(past, cache.axis);
    growing_.push_back(cache);
  }
  for (size_t i = own_inputs; i < arguments_.size(); ++i) {
    if (std::ranges::count(growing_, i, &KvCache::input) == 0)
      arguments_[i] = continuous(arguments_[i]);
  }
  make_call(own_outputs);
}

void StatefulRunner::make_call(size_t own_outputs) {
  const auto variable_of = [this, own_outputs](size_t output) -> Tensor& {
    return next_values_[written_[output - own_outputs]];
  };
  allocate_ = [=, this](size_t index, element::Type type, const Shape& shape) {
    if (index < own_outputs) return outer_->allocate_output(index, type, shape);
    return variable_of(index) = Tensor(type, shape);
  };
  const auto give = [=, this](size_t index, const Tensor& result) {
    if (index < own_outputs) return outer_->give_output(index, result);
    variable_of(index) = clone(result);
  };
  const auto grow_cache = [=, this](const KvCache& cache, int64_t length, bool keeps_past) {
    return variable_of(cache.output) =
               grow(arguments_[cache.input], cache.axis, length, keeps_past);
  };
  call_.emplace(Call{outer_->stream, arguments_, allocate_, outer_->is_cancelled, outer_->profile,
                     give, growing_, grow_cache});
}

}  // namespace ferrule
