#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <string>
#include <system_error>

#include "commands.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

constexpr int kUsageError = 2;

void add_run(CLI::App& app) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App* command = app.add_subcommand("run", "Run a model on NumPy files");
  command->add_option("model", options->model, "An ONNX file")->required()->type_name("FILE");
  command->add_option("inputs", options->inputs, "An .npy file for each input, or an .npz file")
      ->type_name("[NAME=]FILE");
  command->add_option("-o,--output", options->output, "Save the outputs, and print no summary")
      ->type_name("FILE.npz");
  command->add_option("-d,--device", options->device, "Where to run")->capture_default_str();
  command->callback([options] { run(*options); });
}

void add_info(CLI::App& app) {
  const auto model = std::make_shared<std::string>();
  CLI::App* command = app.add_subcommand("info", "Describe a model");
  command->add_option("model", *model, "An ONNX file")->required()->type_name("FILE");
  command->callback([model] { info(*model); });
}

void add_devices(CLI::App& app) {
  app.add_subcommand("devices", "List this machine's devices")->callback(devices);
}

void dispatch(int argc, char** argv) {
  CLI::App app("Ferrule runs ONNX models.", "ferrule");
  app.set_version_flag("--version", fmt::format("ferrule {}", get_version()));
  app.require_subcommand(0, 1);
  add_run(app);
  add_info(app);
  add_devices(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return;
  }
  // Checked last, so that a misspelt subcommand is reported by name.
  if (app.get_subcommands().empty()) throw CLI::RequiredError::Subcommand(1);
}

}  // namespace
}  // namespace ferrule::cli

int main(int argc, char** argv) {
  using namespace ferrule::cli;
  try {
    dispatch(argc, argv);
    if (std::fflush(stdout) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
    }
    return EXIT_SUCCESS;
  } catch (const CLI::ParseError& error) {
    std::fprintf(stderr, "ferrule: %s (see --help)\n", printable(error.what()).c_str());
    return kUsageError;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ferrule: %s\n", printable(error.what()).c_str());
    return EXIT_FAILURE;
  }
}
