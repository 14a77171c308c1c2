#include <fmt/core.h>

#include "bench/shape_flags.hpp"
#include "commands.hpp"
#include "config.hpp"
#include "ferrule/error.hpp"
#include "text.hpp"

namespace ferrule::cli {

void explain(const ExplainOptions& options) {
  AnyMap settings = hint_setting(options.hint);
  for (const std::string& setting : options.settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) throw Error(fmt::format("'{}' is not KEY=VALUE", setting));
    settings[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  const AnyMap config = make_config(options.config_file, options.device, settings);

  const Core core;
  const std::shared_ptr<Model> model = core.read_model(options.model);
  if (!options.shape.empty()) model->reshape(parse_shapes(options.shape, *model));
  const std::string explanation = core.compile_model(model, options.device, config).explain();
  for (const std::string& line : split(explanation, '\n')) fmt::print("{}\n", printable(line));
}

}  // namespace ferrule::cli
