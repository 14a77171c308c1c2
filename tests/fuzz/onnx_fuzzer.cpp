// An ONNX file's bytes, read, compiled and run.
#include <span>

#include "exercise.hpp"

using namespace ferrule::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  allowing_errors([&] { exercise(core().read_model(std::as_bytes(std::span(data, size)))); });
  return 0;
}
