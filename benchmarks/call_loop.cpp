// Times `infer` from C++. It is one program for Ferrule and, with -DOPENVINO, for OpenVINO.
//
//   call_loop MODEL SECONDS SHAPE FILE [SHAPE FILE]...   a file has an input's elements alone
#ifdef OPENVINO
#include <openvino/openvino.hpp>
#else
#include <ferrule/ferrule.hpp>
namespace ov = ferrule;
#endif

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>

// NOLINTNEXTLINE(bugprone-exception-escape)
int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  ov::Core core;
  const auto model = core.read_model(std::filesystem::path(argv[1]));
  std::map<std::string, ov::PartialShape> shapes;
  for (size_t i = 0; 4 + 2 * i < argc; ++i)
    shapes[model->input(i).get_any_name()] = ov::PartialShape(std::string(argv[3 + 2 * i]));
#ifdef OPENVINO
  model->reshape(shapes);  // which only it gains from
#endif
  ov::InferRequest request =
      core.compile_model(model, "CPU",
                         {{"PERFORMANCE_HINT", "LATENCY"}, {"INFERENCE_PRECISION_HINT", "f32"}})
          .create_infer_request();
  for (size_t i = 0; i < shapes.size(); ++i) {
    ov::Tensor input(model->input(i).get_element_type(),
                     shapes[model->input(i).get_any_name()].to_shape());
    std::ifstream(argv[4 + 2 * i], std::ios::binary)
        .read(static_cast<char*>(input.data()),
              static_cast<std::streamsize>(input.get_byte_size()));
    request.set_input_tensor(i, input);
  }
  request.infer();
  std::vector<double> times;
  for (const auto end = Clock::now() + Seconds(std::stod(argv[2])); Clock::now() < end;) {
    const auto start = Clock::now();
    request.infer();
    times.push_back(Seconds(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  std::cout << times[times.size() / 2] << '\n';
}
