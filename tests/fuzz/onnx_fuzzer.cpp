// An ONNX file's bytes, read, compiled and run.
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <protozero/exception.hpp>
#include <span>

#include "exercise.hpp"
#include "onnx_mutator.hpp"

using namespace ferrule::fuzz;

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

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

std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Returns the size of the new file, or 0 if there is none that fits.
size_t store(const auto& make_file, uint8_t* destination, size_t capacity) try {
  const std::string file = make_file();
  return file.size() > capacity ? 0 : std::ranges::copy(file, destination).out - destination;
} catch (const protozero::exception&) {
  return 0;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const DataFolder folder;
  const auto bytes = std::as_bytes(std::span(data, size));
  allowing_errors([&] { exercise(core().read_model(bytes, folder.path)); });
  return 0;
}

extern "C" [[gnu::visibility("default")]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                                                         size_t capacity,
                                                                         unsigned seed) {
  const auto mutate = [&] { return mutate_onnx(as_text(data, size), seed); };
  const size_t new_size = seed % 16 == 0 ? 0 : store(mutate, data, capacity);
  return new_size > 0 ? new_size : LLVMFuzzerMutate(data, size, capacity);
}

extern "C" [[gnu::visibility("default")]] size_t LLVMFuzzerCustomCrossOver(
    const uint8_t* first, size_t first_size, const uint8_t* second, size_t second_size,
    uint8_t* result, size_t capacity, unsigned seed) {
  // libFuzzer would spend half of its runs on this.
  if (seed % 16 >= 1) return 0;
  return store(
      [&] {
        return chain_onnx(as_text(first, first_size), as_text(second, second_size), seed / 16);
      },
      result, capacity);
}
