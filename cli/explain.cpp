#include <fmt/core.h>

#include <thread>

#include "bench/shape_flags.hpp"
#include "commands.hpp"
#include "config.hpp"
#include "drawing.hpp"
#include "files.hpp"
#include "text.hpp"

namespace ferrule::cli {

void explain(const ExplainOptions& options) {
  AnyMap settings = parse_settings(options.settings);
  settings.merge(hint_setting(options.hint));
  const AnyMap config = make_config(options.config_file, options.device, settings);
  if (!options.dot_file.empty()) check_destination(options.dot_file, options.model);

  const Core core;
  const std::shared_ptr<Model> model = core.read_model(options.model);
  if (!options.shape.empty()) model->reshape(parse_shapes(options.shape, *model));
  const CompiledModel compiled = core.compile_model(model, options.device, config);
  // A device in brackets only stands in for the one that AUTO has chosen.
  while (join(compiled.get_property(execution_devices), "").find('(') != std::string::npos)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  if (!options.dot_file.empty()) write_file(options.dot_file, draw(*compiled.get_runtime_model()));
  for (const std::string& line : split(compiled.explain(), '\n'))
    fmt::print("{}\n", printable(line));
}

}  // namespace ferrule::cli
