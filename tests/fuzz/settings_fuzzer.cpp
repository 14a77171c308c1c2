// What users type, for a model that is then compiled and run. The input is a device's name on one
// line, shapes and layouts on the next, and then `load_config` JSON.
#include "base/text.hpp"
#include "exercise.hpp"
#include "ferrule/ferrule.hpp"
#include "ferrule/shape_text.hpp"
#include "mutation.hpp"

using namespace ferrule;
using namespace ferrule::fuzz;

namespace {

std::shared_ptr<Model> make_model() {
  ModelBuilder model;
  model.inputs = {{"x", element::f32, {Dimension(), 3}}};
  model.outputs = {{"y", element::f32, {Dimension(), 3}}};
  model.nodes = {{"Neg", {"x"}, {"y"}}};
  return std::move(model).build();
}

}  // namespace

FERRULE_FUZZ_HOOK int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view json = as_text(data, size);
  const std::string device(take_part(json, '\n')), shapes(take_part(json, '\n'));
  const std::shared_ptr<Model> model = make_model();
  allowing_errors([&] { Layout(shapes).to_string(); });
  allowing_errors([&] {
    for (const Bracket& bracket : parse_brackets(shapes))
      model->reshape(PartialShape(bracket.inside));
  });
  allowing_errors([&] {
    // Other text would name a file to read, and a cache's folder would be written to.
    const AnyMap config = json.starts_with('{') ? load_config(std::string(json)) : AnyMap();
    if (to_upper(Any(config).as<std::string>()).find("CACHE_DIR") != std::string::npos) return;
    Core quiet = Core().with_log_sink([](log::Level, std::string_view) {});
    quiet.set_property("BATCH", auto_batch_timeout(0));
    const Interruption soon = impatience();
    const CompiledModel compiled = quiet.compile_model(model, device, config);
    compiled.explain();
    exercise(compiled);
  });
  return 0;
}

FERRULE_FUZZ_HOOK size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                                 unsigned seed) {
  return hand_over(seed % 2 == 0 ? "" : mutate_text(as_text(data, size), seed), data, size,
                   capacity);
}
