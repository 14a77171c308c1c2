// An exported model, imported and run. No mutant would match its checksums, so the input is the
// parts of one: its manifest, a NUL, the graph's size in digits, a NUL, the graph and the blobs.
#include <charconv>

#include "exercise.hpp"
#include "formats/stored/container.hpp"
#include "mutation.hpp"
#include "onnx_mutator.hpp"

using namespace ferrule;
using namespace ferrule::fuzz;

namespace {

struct Parts {
  explicit Parts(std::string_view input) : manifest(take_part(input, '\0')) {
    const std::string_view digits = take_part(input, '\0');
    size_t size = 0;
    std::from_chars(digits.begin(), digits.end(), size);
    graph = input.substr(0, size);
    blobs = input.substr(graph.size());
  }

  std::string input() const {
    return manifest + '\0' + std::to_string(graph.size()) + '\0' + graph + blobs;
  }

  std::string file() const {
    stored::ContainerWriter container;
    container.manifest = stored::Json::parse(manifest, nullptr, /*allow_exceptions=*/false);
    container.graph = graph;
    container.add_blob(blobs.size(), [&] { return SharedBytes{bytes_of_text(blobs)}; });
    std::string whole;
    container.write([&](Bytes bytes) { whole += text_of_bytes(bytes); });
    return whole;
  }

  std::string manifest, graph, blobs;
};

}  // namespace

FERRULE_FUZZ_HOOK int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input = as_text(data, size);
  const std::string file =
      stored::has_magic(bytes_of_text(input)) ? std::string(input) : Parts(input).file();
  allowing_errors([&] { exercise(core().import_model(bytes_of_text(file), "CPU", one_thread())); });
  return 0;
}

FERRULE_FUZZ_HOOK size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                                 unsigned seed) {
  const std::string_view input = as_text(data, size);
  if (stored::has_magic(bytes_of_text(input))) return hand_over({}, data, size, capacity);
  Parts parts(input);
  switch (seed % 8) {
    case 0: parts.blobs = mutate_bytes(parts.blobs); break;
    case 1:
    case 2: parts.graph = mutate_onnx(parts.graph, seed); break;
    default: parts.manifest = mutate_text(parts.manifest, seed);
  }
  return hand_over(parts.input(), data, size, capacity);
}
