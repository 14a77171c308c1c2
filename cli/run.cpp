#include <fmt/core.h>

#include <filesystem>

#include "commands.hpp"
#include "config.hpp"
#include "ferrule/error.hpp"
#include "files.hpp"
#include "input_files.hpp"
#include "npz.hpp"
#include "summary.hpp"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

void check_output_file(const fs::path& output, const fs::path& model,
                       const std::vector<InputFile>& inputs) {
  refuse_to_replace(model, output);
  for (const InputFile& input : inputs) refuse_to_replace(input.path, output);
  if (output.extension() != ".npz") {
    throw Error(fmt::format("the output '{}' must end in .npz", output.string()));
  }
}

std::vector<NamedTensor> infer(const CompiledModel& model, const std::vector<Tensor>& inputs) {
  InferRequest request = model.create_infer_request();
  for (size_t index = 0; index < inputs.size(); ++index) {
    request.set_input_tensor(index, inputs[index]);
  }
  request.infer();

  std::vector<NamedTensor> outputs;
  for (const Port& port : model.outputs()) {
    outputs.push_back({port.get_any_name(), request.get_output_tensor(outputs.size())});
  }
  return outputs;
}

void save(const fs::path& file, const std::vector<NamedTensor>& outputs) try {
  write_npz(file, outputs);
} catch (const Error& cause) {
  throw Error(fmt::format("cannot write '{}': {}", file.string(), cause.what()));
}

}  // namespace

void run(const RunOptions& options) {
  const std::vector<InputFile> files(options.inputs.begin(), options.inputs.end());
  if (!options.output.empty()) check_output_file(options.output, options.model, files);
  const AnyMap config = make_config(options.config_file, options.device);

  const Core core;
  const std::shared_ptr<const Model> model = core.read_model(options.model);
  const std::vector<Tensor> inputs = read_inputs(files, *model);
  const std::vector<NamedTensor> outputs =
      infer(core.compile_model(model, options.device, config), inputs);

  if (options.output.empty()) {
    for (const auto& [name, tensor] : outputs) print_summary(name, tensor);
  } else {
    save(options.output, outputs);
  }
}

}  // namespace ferrule::cli
