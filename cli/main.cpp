#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <limits>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "commands.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

constexpr int kUsageError = 2;
constexpr int kSidesDiverge = 3;
constexpr double kMaxSeconds = 1e6;
constexpr double kMaxTolerance = 1e6;
constexpr int64_t kMaxRequests = 4096;

/// It stays out of the help, since most bounds are far beyond any sensible value.
template <class T>
CLI::Validator between(T least, T most) {
  return CLI::Range(least, most).description("");
}

/// CLI11's own checks of sign print the 309 digits of the largest double.
CLI::Validator at_least(int least) { return between(least, std::numeric_limits<int>::max()); }

void add_model(CLI::App& command, std::string& model, const std::string& names = "model") {
  command.add_option(names, model, "An ONNX file, an IR's .xml or an export")
      ->required()
      ->type_name("FILE");
}

void add_input_files(CLI::App& command, std::vector<std::string>& files) {
  command.add_option("inputs", files, "An .npy file or an image for each input, or an .npz file")
      ->type_name("[NAME=]FILE");
}

void add_device(CLI::App& command, std::string& device) {
  command
      .add_option("-d,--device,--target_device", device,
                  "Where to run: CPU, GPU, AUTO, MULTI:GPU,CPU and so on")
      ->capture_default_str();
}

void add_load_config(CLI::App& command, std::string& file) {
  command.add_option("--load_config,--load-config", file, "Properties, by device. Flags beat them")
      ->type_name("FILE.json");
}

CLI::Option* add_choice(CLI::App& command, const std::string& names, std::string& choice,
                        const std::vector<std::string>& choices, const std::string& help) {
  return command.add_option(names, choice, help)
      ->transform(CLI::IsMember(choices, CLI::ignore_case));
}

/// A flag that may be followed by true or false.
void add_switch(CLI::App& command, const std::string& names, auto& value, const std::string& help) {
  command.add_option(names, value, help)
      ->expected(0, 1)
      ->default_str("true")
      ->option_text("[BOOL]");
}

void add_hint(CLI::App& command, std::string& hint) {
  add_choice(command, "--hint,--perf_hint", hint,
             {"latency", "throughput", "tput", "cumulative_throughput", "ctput", "none"},
             "What to optimise for");
}

void add_shape(CLI::App& command, std::string& shape) {
  command.add_option("--shape", shape, "Reshape the model: a[1,3,?,?],b[1..8]");
}

void add_percentile(CLI::App& command, int& percentile) {
  command.add_option("--latency_percentile", percentile, "The latency to report")
      ->check(between(1, 100))
      ->capture_default_str();
}

void add_preprocessing_flags(CLI::App& command, PreprocessingOptions& options) {
  command.add_option("--layout", options.layout, "Which axis is which: a[NCHW]");
  command.add_option("--ip,--input_precision", options.input_type, "The type of every input");
  command.add_option("--op,--output_precision", options.output_type, "The type of every output");
  command.add_option("--iop,--input_output_precision", options.types_by_name,
                     "Types by name: a:u8,b:f16");
  command.add_flag("--reverse_input_channels", options.reverses_channels,
                   "For a model that takes BGR");
  command.add_option("--mean_values", options.means, "Subtract from the channels: a[124,116,104]");
  command.add_option("--scale_values", options.scales, "Then divide them: a[58,57,57], or [255]");
}

void add_input_flags(CLI::App& command, InputOptions& options) {
  command
      .add_option("-i,--paths_to_input", options.files,
                  "Images, .npy, .npz or .bin files, or folders")
      ->type_name("[NAME:]PATH");
  command.add_option("-b,--batch_size", options.batch, "Reshape the model to this batch size")
      ->check(at_least(0));
  add_shape(command, options.shape);
  command.add_option("--data_shape", options.data_shape, "Shapes to feed in turn: a[1,64][1,128]");
  add_preprocessing_flags(command, options.preprocessing);
}

void add_device_flags(CLI::App& command, DeviceOptions& options) {
  add_device(command, options.name);
  add_hint(command, options.hint);
  command.add_option("--nstreams,--number_streams", options.streams,
                     "Inferences to run at once: 2, or CPU:2,GPU:4");
  command.add_option("--nthreads,--number_threads", options.threads, "Threads, over all streams");
  command.add_option("--pin,--infer_threads_pinning", options.pinning, "Pin threads: YES or NO");
  command.add_option("--infer_precision", options.precision,
                     "The type to compute in: f32, or CPU:f32,GPU:f16");
  command.add_option("--cdir,--cache_dir", options.cache_folder, "Where to cache models")
      ->type_name("FOLDER");
  add_load_config(command, options.config_file);
}

void add_report_flags(CLI::App& command, ReportOptions& options) {
  add_percentile(command, options.percentile);
  add_switch(command, "--pcseq", options.latency_by_shape, "Print the latency of each data shape");
  add_switch(command, "--pc,--perf_counts", options.counters, "Print the time of each step");
  add_choice(command, "--pcsort,--perf_counts_sort", options.counter_order,
             {"sort", "simple_sort", "no_sort"}, "The same, with each step's share");
  add_choice(command, "--report_type", options.type,
             {"no_counters", "average_counters", "detailed_counters"}, "Write report files");
  command.add_option("--report_folder", options.folder, "Where to write them")->type_name("FOLDER");
  add_switch(command, "--json_stats", options.json, "Write them as JSON, not CSV");
  command.add_option("--trace", options.trace_file, "Write a trace for Perfetto")
      ->type_name("FILE.json");
  command.add_option("--dump_config", options.config_file, "Write the properties in force")
      ->type_name("FILE.json");
}

/// Its first name, with one dash.
std::string flag_name(const CLI::Option& option) {
  return "-" + (option.get_snames().empty() ? option.get_lnames() : option.get_snames()).front();
}

void refuse_unsupported_flags(CLI::App& command) {
  for (const char* names : {"--lfile,--load_from_file", "--max_irate,--maximum_inference_rate",
                            "--exec_graph_path", "--extensions", "-c,--path_to_cldnn_config"}) {
    CLI::Option* option = command.add_option(names)->expected(0, 1)->default_str("true")->group("");
    option->each([option](const std::string& /*value*/) {
      throw CLI::ParseError(fmt::format("benchmark_app's {} is not supported", flag_name(*option)),
                            kUsageError);
    });
  }
}

void add_bench(CLI::App& app) {
  const auto options = std::make_shared<BenchOptions>();
  CLI::App* command = app.add_subcommand("bench", "Measure a model, with benchmark_app's flags");
  command->footer("Long flags also take a single dash, as in -hint latency.");
  add_model(*command, options->model, "-m,--path_to_model");
  add_device_flags(*command, options->device);
  add_input_flags(*command, options->inputs);
  add_choice(*command, "--api,--api_type", options->api, {"sync", "async"},
             "By default async, or sync with -hint latency");
  command->add_option("--nireq,--number_infer_requests", options->requests, "Requests in flight")
      ->check(between(int64_t{0}, kMaxRequests));
  command->add_option("-t,--time", options->seconds, "Seconds to run; 60 without -niter")
      ->check(between(0.0, kMaxSeconds));
  command->add_option("--niter,--number_iterations", options->iterations, "Inferences to run")
      ->check(at_least(0));
  add_switch(*command, "--inference_only", options->inference_only, "Fill the inputs only once");
  add_switch(*command, "--no_warmup", options->no_warmup, "Measure the first inferences too");
  add_report_flags(*command, options->report);
  refuse_unsupported_flags(*command);
  command->callback([options, command] {
    for (const CLI::Option* option : command->get_options()) {
      if (*option) options->flags.emplace_back(flag_name(*option), join(option->results(), " "));
    }
    bench(*options);
  });
}

void add_tune(CLI::App& app) {
  const auto options = std::make_shared<TuneOptions>();
  CLI::App* command = app.add_subcommand("tune", "Find the best streams and threads by measuring");
  add_model(*command, options->model);
  add_device(*command, options->device);
  add_choice(*command, "--goal", options->goal, {"latency", "throughput"}, "What to optimise for")
      ->capture_default_str();
  command->add_option("--max-latency", options->max_latency_ms, "Rule out slower settings")
      ->type_name("MS")
      ->check(between(0.0, kMaxSeconds * 1000));
  add_percentile(*command, options->percentile);
  add_input_flags(*command, options->inputs);
  command->add_option("-t,--time", options->seconds, "Seconds for each setting in each round")
      ->check(between(0.0, kMaxSeconds))
      ->capture_default_str();
  command->add_option("--rounds", options->rounds, "How often to measure each setting")
      ->check(at_least(1))
      ->capture_default_str();
  command->add_option("-o,--output", options->output, "Save the best, for load_config")
      ->type_name("FILE.json");
  command->callback([options] { tune(*options); });
}

void add_setup(CLI::App& command, Setup& setup) {
  add_model(command, setup.model);
  command.add_option("settings", setup.settings, "Properties to set")->type_name("KEY=VALUE");
  add_device(command, setup.device);
  add_hint(command, setup.hint);
  add_load_config(command, setup.config_file);
  add_shape(command, setup.shape);
}

void add_compile(CLI::App& app) {
  const auto options = std::make_shared<CompileOptions>();
  CLI::App* command = app.add_subcommand("compile", "Export a model, with its settings");
  add_setup(*command, options->setup);
  command->add_option("-o,--output", options->output, "Where to write the export")
      ->required()
      ->type_name("FILE");
  command->callback([options] { compile(*options); });
}

void add_explain(CLI::App& app) {
  const auto options = std::make_shared<ExplainOptions>();
  CLI::App* command = app.add_subcommand("explain", "Show a model's settings, and their reasons");
  add_setup(*command, options->setup);
  command->add_option("--dot", options->dot_file, "Draw the nodes and their devices, for Graphviz")
      ->type_name("FILE.dot");
  command->callback([options] { explain(*options); });
}

void add_run(CLI::App& app) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App* command = app.add_subcommand("run", "Run a model on NumPy files or images");
  add_model(*command, options->model);
  add_input_files(*command, options->inputs);
  add_preprocessing_flags(*command, options->preprocessing);
  command->add_option("-o,--output", options->output, "Save the outputs, and print no summary")
      ->type_name("FILE.npz");
  add_device(*command, options->device);
  add_load_config(*command, options->config_file);
  command->callback([options] { run(*options); });
}

void add_check(CLI::App& app, int& status) {
  const auto options = std::make_shared<CheckOptions>();
  CLI::App* command = app.add_subcommand("check", "Compare a model on two devices or configs");
  command->footer(
      "A WORD is a device, KEY=VALUE or FILE.json; repeat the flag for more.\n"
      "The exit status is 3 if an output is beyond the tolerance.");
  add_model(*command, options->model);
  add_input_files(*command, options->inputs);
  const auto add_side = [&](const char* names, std::vector<std::string>& words, const char* help) {
    command->add_option(names, words, help)->allow_extra_args(false)->option_text("WORD");
  };
  add_side("-r,--reference", options->reference, "The side to trust; by default the CPU");
  add_side("-c,-d,--candidate", options->candidate,
           "The side to check; by default the reference in PERFORMANCE mode");
  command->add_option("--tolerance", options->tolerance, "As a share of an output's largest value")
      ->check(between(0.0, kMaxTolerance))
      ->capture_default_str();
  command->add_option("-t,--time", options->seconds, "Seconds to time each side; 0 not to")
      ->check(between(0.0, kMaxSeconds))
      ->capture_default_str();
  add_shape(*command, options->shape);
  command->callback([options, &status] {
    // NaN passes every test of range, and every output would pass that tolerance.
    if (std::isnan(options->tolerance)) throw CLI::ValidationError("--tolerance", "not a number");
    if (!check(*options)) status = kSidesDiverge;
  });
}

void add_info(CLI::App& app) {
  const auto model = std::make_shared<std::string>();
  CLI::App* command = app.add_subcommand("info", "Describe a model");
  add_model(*command, *model);
  command->callback([model] { info(*model); });
}

/// benchmark_app's users write `-hint latency` and `-t=5`. CLI11 would read the first as `-h int`.
std::vector<std::string> respell_flags(const std::vector<std::string>& arguments) {
  std::vector<std::string> respelt;
  for (const std::string& argument : arguments) {
    const bool has_one_dash = argument.size() > 2 && argument[0] == '-' &&
                              std::islower(static_cast<unsigned char>(argument[1]));
    if (has_one_dash && argument[2] == '=') {
      respelt.insert(respelt.end(), {argument.substr(0, 2), argument.substr(3)});
    } else if (has_one_dash && std::islower(static_cast<unsigned char>(argument[2]))) {
      respelt.push_back("-" + argument);
    } else {
      respelt.push_back(argument);
    }
  }
  return respelt;
}

CLI::ParseError no_such_command(CLI::App& app, const std::string& found) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  return {
      fmt::format("{}; the subcommands are {}",
                  found.empty() ? "no subcommand is given" : "unknown subcommand '" + found + "'",
                  join(names, ", ")),
      kUsageError};
}

int dispatch(int argc, char** argv) {
  int status = EXIT_SUCCESS;
  CLI::App app("Ferrule runs ONNX and OpenVINO IR models.", "ferrule");
  app.set_version_flag("--version", fmt::format("ferrule {}", get_version()));
  app.require_subcommand(0, 1);
  add_run(app);
  add_check(app, status);
  add_info(app);
  add_bench(app);
  add_tune(app);
  add_explain(app);
  add_compile(app);
  app.add_subcommand("devices", "List this machine's devices")->callback(devices);
  app.add_subcommand("properties", "List the properties and their values")->callback(properties);
  // Last, or the subcommands would inherit it.
  app.footer("`ferrule SUBCOMMAND --help` lists its flags. A long flag takes one dash or two.");

  std::vector<std::string> arguments = respell_flags({argv + 1, argv + argc});
  // As a positional option, the model would also take the value of any misspelt flag.
  if (arguments.size() > 1 && arguments[0] == "bench" && !arguments[1].starts_with('-'))
    arguments.insert(arguments.begin() + 1, "-m");
  std::ranges::reverse(arguments);  // CLI11 takes them from the back.
  try {
    app.parse(arguments);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return status;
  } catch (const CLI::ExtrasError&) {
    if (!app.get_subcommands().empty()) throw;
  }
  if (app.get_subcommands().empty()) throw no_such_command(app, argc > 1 ? argv[1] : "");
  return status;
}

}  // namespace
}  // namespace ferrule::cli

int main(int argc, char** argv) {
  using ferrule::printable;
  using namespace ferrule::cli;
  try {
    const int status = dispatch(argc, argv);
    if (std::fflush(stdout) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
    }
    return status;
  } catch (const CLI::ParseError& error) {
    std::fprintf(stderr, "ferrule: %s (see --help)\n", printable(error.what()).c_str());
    return kUsageError;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ferrule: %s\n", printable(error.what()).c_str());
    return EXIT_FAILURE;
  }
}
