#include "commands.hpp"
#include "files.hpp"

namespace ferrule::cli {

void compile(const CompileOptions& options) {
  check_destination(options.output, options.setup.model);
  compile_as_set_up(options.setup).export_model(options.output);
}

}  // namespace ferrule::cli
