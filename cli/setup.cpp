#include "setup.hpp"

#include <thread>

#include "bench/shape_flags.hpp"
#include "config.hpp"
#include "text.hpp"

namespace ferrule::cli {

CompiledModel compile_as_set_up(const Setup& setup) {
  AnyMap settings = parse_settings(setup.settings);
  settings.merge(hint_setting(setup.hint));
  const AnyMap config = make_config(setup.config_file, setup.device, settings);

  const Core core;
  const std::shared_ptr<Model> model = core.read_model(setup.model);
  if (!setup.shape.empty()) model->reshape(parse_shapes(setup.shape, *model));
  CompiledModel compiled = core.compile_model(model, setup.device, config);
  // A device in brackets only stands in for the one that AUTO has chosen.
  while (join(compiled.get_property(execution_devices), "").find('(') != std::string::npos)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return compiled;
}

}  // namespace ferrule::cli
