#include "devices/hetero/pipeline_program.hpp"

#include "base/scope_exit.hpp"
#include "devices/virtual/reuse.hpp"
#include "runtime/streams.hpp"

namespace ferrule::hetero {
namespace {

class PipelineRun final : public Execution {
 public:
  explicit PipelineRun(const Pipeline& pipeline)
      : pipeline_(pipeline), values_(pipeline.value_count) {
    for (const Pipeline::Part& part : pipeline.parts) {
      parts_.push_back({part.executable->create_runner(),
                        std::vector<Tensor>(part.wiring.inputs.size()),
                        std::vector<Tensor>(part.wiring.outputs.size())});
    }
  }

  void run(const Call& call) override {
    // However the call ends, nothing that it has borrowed is kept.
    const ScopeExit forget([&] {
      std::ranges::fill(values_, Tensor());
      arguments_.clear();
    });
    for (size_t i = 0; i < call.inputs.size(); ++i) values_[pipeline_.inputs[i]] = call.inputs[i];
    for (size_t i = 0; i < parts_.size(); ++i) run_part(parts_[i], pipeline_.parts[i].wiring, call);
  }

 private:
  struct Part {
    std::unique_ptr<Runner> runner;
    // By port, for those that need memory of their own.
    std::vector<Tensor> outlines;
    std::vector<Tensor> results;
  };

  void run_part(Part& part, const Wiring& wiring, const Call& call) {
    arguments_.clear();
    for (const auto& [value, is_outline] : wiring.inputs) {
      if (is_outline) {
        Shape shape = values_[value].get_shape();
        shape.insert(shape.begin(), 0);
        arguments_.push_back(reuse(part.outlines[arguments_.size()], element::u8, shape));
      } else {
        arguments_.push_back(values_[value]);
      }
    }
    const OutputAllocator allocate = [&](size_t index, element::Type type, const Shape& shape) {
      const std::optional<size_t> output = wiring.outputs[index].output;
      return values_[wiring.outputs[index].value] = output
                                                        ? call.allocate_output(*output, type, shape)
                                                        : reuse(part.results[index], type, shape);
    };
    part.runner->run({0, arguments_, allocate, call.is_cancelled, call.profile});
  }

  const Pipeline& pipeline_;
  std::vector<Part> parts_;
  std::vector<Tensor> values_;  // by the whole graph's ids
  std::vector<Tensor> arguments_;
};

class PipelineProgram final : public Program {
 public:
  /// What the stages of a model have in common.
  struct Common {
    std::shared_ptr<Splitter> splitter;
    Settings settings = splitter->settings();
    Streams streams{std::vector(splitter->useful_streams(), allowed_cpus())};
  };

  PipelineProgram(std::shared_ptr<const Common> common, Pipeline pipeline)
      : common_(std::move(common)), pipeline_(std::move(pipeline)) {}

  std::unique_ptr<Execution> create_execution() const override {
    return std::make_unique<PipelineRun>(pipeline_);
  }
  const Streams& streams() const override { return common_->streams; }
  const Settings& settings() const override { return common_->settings; }
  std::unique_ptr<Program> compile_alike(const Graph& graph) const override {
    return std::make_unique<PipelineProgram>(common_, common_->splitter->compile(graph));
  }

 private:
  std::shared_ptr<const Common> common_;
  Pipeline pipeline_;
};

}  // namespace

std::unique_ptr<Program> make_program(std::shared_ptr<Splitter> splitter, Pipeline pipeline) {
  using Common = PipelineProgram::Common;
  return std::make_unique<PipelineProgram>(
      std::shared_ptr<const Common>(new Common{std::move(splitter)}), std::move(pipeline));
}

}  // namespace ferrule::hetero
