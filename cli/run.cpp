#include <fmt/core.h>

#include <filesystem>

#include "commands.hpp"
#include "config.hpp"
#include "ferrule/error.hpp"
#include "files.hpp"
#include "input_files.hpp"
#include "npz.hpp"
#include "signals.hpp"
#include "summary.hpp"
#include "text.hpp"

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

// The items of a sequence are arrays of their own, and so are the keys of a matrix's columns.
std::vector<NamedTensor> arrays_of(const Port& port, const Tensor& value) {
  const std::string& name = port.get_any_name();
  if (!value) return {};
  if (const Tensor& keys = port.get_form().keys) return {{name, value}, {name + ".keys", keys}};
  if (!value.is_sequence()) return {{name, value}};
  std::vector<NamedTensor> arrays;
  for (const Tensor& item : value.get_items()) {
    arrays.push_back({fmt::format("{}.{}", name, arrays.size()), item});
  }
  return arrays;
}

std::vector<NamedTensor> infer(const CompiledModel& model, const std::vector<Tensor>& inputs) {
  InferRequest request = run_once(model, inputs);
  std::vector<NamedTensor> outputs;
  for (size_t index = 0; index < model.outputs().size(); ++index) {
    const Port& port = model.output(index);
    const std::vector<NamedTensor> arrays = arrays_of(port, request.get_output_tensor(index));
    if (arrays.empty()) fmt::print("{}  holds no array\n", printable(port.get_any_name()));
    outputs.insert(outputs.end(), arrays.begin(), arrays.end());
  }
  return outputs;
}

void save(const fs::path& file, const std::vector<NamedTensor>& outputs) try {
  const DeferredSignals until_written;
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
  const std::shared_ptr<Model> model = core.read_model(options.model);
  add_preprocessing(*model, options.preprocessing);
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
