#include <fmt/core.h>

#include "commands.hpp"
#include "drawing.hpp"
#include "files.hpp"

namespace ferrule::cli {

void explain(const ExplainOptions& options) {
  if (!options.dot_file.empty()) check_destination(options.dot_file, options.setup.model);
  const CompiledModel compiled = compile_as_set_up(options.setup);
  if (!options.dot_file.empty()) write_file(options.dot_file, draw(*compiled.get_runtime_model()));
  fmt::print("{}", compiled.explain());
}

}  // namespace ferrule::cli
