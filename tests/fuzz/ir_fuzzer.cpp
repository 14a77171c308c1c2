// An OpenVINO IR, read, compiled and run. The input is its XML, a NUL, and its weights.
#include "exercise.hpp"
#include "mutation.hpp"

using namespace ferrule;
using namespace ferrule::fuzz;

FERRULE_FUZZ_HOOK int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view rest = as_text(data, size);
  const std::string xml(take_part(rest, '\0'));
  const Tensor weights(element::u8, {std::ssize(rest)});
  std::ranges::copy(rest, weights.data<uint8_t>());
  allowing_errors([&] { exercise(core().read_model(xml, weights)); });
  return 0;
}

FERRULE_FUZZ_HOOK size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                                 unsigned seed) {
  std::string_view rest = as_text(data, size);
  std::string xml(take_part(rest, '\0')), weights(rest);
  if (seed % 4 > 0 || weights.size() < sizeof(uint64_t)) {
    xml = mutate_text(xml, seed);
  } else {  // axes, lengths and pads are among the weights
    std::mt19937 random(seed);
    const uint64_t number = telling_integer(random() % 4, random);
    const size_t width = random() % 2 == 0 ? 4 : 8;
    weights.replace(random() % (weights.size() / width) * width, width,
                    reinterpret_cast<const char*>(&number), width);
  }
  return hand_over(xml + '\0' + weights, data, size, capacity);
}
