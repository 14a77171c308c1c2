// An .npy, .npz or image file, as the command reads it. Its arrays go through a model, and have to
// be the same after they are written and read again.
#include <cstdlib>

#include "exercise.hpp"
#include "ferrule/model_builder.hpp"
#include "images.hpp"
#include "mutation.hpp"
#include "npy.hpp"
#include "npz.hpp"

using namespace ferrule;
using namespace ferrule::cli;
using namespace ferrule::fuzz;

namespace {

Tensor through_a_model(const Tensor& array) {
  ModelBuilder model;
  model.inputs = {{"x", array.get_element_type(), array.get_shape()}};
  model.outputs = {{"y", array.get_element_type(), array.get_shape()}};
  model.nodes = {{"Transpose", {"x"}, {"turned"}}, {"Transpose", {"turned"}, {"y"}}};
  InferRequest request =
      core().compile_model(std::move(model).build(), "CPU", one_thread()).create_infer_request();
  request.set_input_tensor(array);
  request.infer();
  return request.get_output_tensor();
}

std::vector<NamedTensor> decode_any(std::string_view file) {
  if (is_npz(file)) return decode_npz(file);
  return {{"", is_image(file) ? decode_image(file) : decode_npy(file)}};
}

}  // namespace

FERRULE_FUZZ_HOOK int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  allowing_errors([&] {
    for (const NamedTensor& array : decode_any(as_text(data, size))) {
      npz_key(array.name);
      const std::string written = encode_npy(array.tensor);
      if (encode_npy(through_a_model(decode_npy(written))) != written) std::abort();
    }
  });
  return 0;
}

FERRULE_FUZZ_HOOK size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                                 unsigned seed) {
  return hand_over(seed % 4 > 0 ? "" : mutate_text(as_text(data, size), seed), data, size,
                   capacity);
}
