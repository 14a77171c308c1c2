// An ONNX file's bytes, read, compiled and run.
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <span>

#include "exercise.hpp"
#include "mutation.hpp"
#include "onnx_mutator.hpp"

using namespace ferrule::fuzz;

namespace {

/// Holds the one file of external data that the seeds name.
struct DataFolder {
  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("onnx_fuzzer_" + std::to_string(getpid()));

  DataFolder() {
    std::filesystem::create_directory(path);
    std::ofstream(path / "weights.bin") << std::string(1 << 17, '=');
  }
  ~DataFolder() { std::filesystem::remove_all(path); }
};

}  // namespace

FERRULE_FUZZ_HOOK int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const DataFolder folder;
  const auto bytes = std::as_bytes(std::span(data, size));
  allowing_errors([&] { exercise(core().read_model(bytes, folder.path)); });
  return 0;
}

FERRULE_FUZZ_HOOK size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                                 unsigned seed) {
  return hand_over(seed % 16 == 0 ? "" : mutate_onnx(as_text(data, size), seed), data, size,
                   capacity);
}

FERRULE_FUZZ_HOOK size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size,
                                                   const uint8_t* second, size_t second_size,
                                                   uint8_t* result, size_t capacity,
                                                   unsigned seed) {
  if (seed % 16 > 0) return 0;  // or libFuzzer would spend half of its runs on this
  const std::string chain =
      chain_onnx(as_text(first, first_size), as_text(second, second_size), seed / 16);
  return chain.size() > capacity ? 0 : std::ranges::copy(chain, result).out - result;
}
