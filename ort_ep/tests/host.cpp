// A program that has its own protobuf, and runs a model on the provider through ONNX Runtime's C++
// interface. The model negates its input `x`.
//
//   host LIBRARY MODEL [--leave-a-session]
#include <google/protobuf/wrappers.pb.h>
#include <onnxruntime_cxx_api.h>

#include <array>
#include <iostream>
#include <memory>

namespace {

constexpr const char* kName = "FerruleExecutionProvider";

std::unique_ptr<Ort::Session> open_session(Ort::Env& environment, const char* model,
                                           const char* streams) {
  std::vector<Ort::ConstEpDevice> devices;
  for (const Ort::ConstEpDevice& device : environment.GetEpDevices()) {
    if (device.EpName() == std::string_view(kName)) devices.push_back(device);
  }
  Ort::SessionOptions options;
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  options.AppendExecutionProvider_V2(
      environment, devices, std::unordered_map<std::string, std::string>{{"num_streams", streams}});
  return std::make_unique<Ort::Session>(environment, model, options);
}

// The number goes through protobuf on its way.
float negate(Ort::Session& session, float number) {
  google::protobuf::FloatValue message;
  message.set_value(number);
  message.ParseFromString(message.SerializeAsString());
  // Large enough for the worker threads.
  constexpr std::array<int64_t, 2> shape{512, 512};
  std::vector<float> x(shape[0] * shape[1], message.value());
  const auto input =
      Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault),
                               x.data(), x.size(), shape.data(), shape.size());
  const char *input_name = "x", *output_name = "y";
  const auto outputs = session.Run(Ort::RunOptions(), &input_name, &input, 1, &output_name, 1);
  return outputs.front().GetTensorData<float>()[x.size() - 1];
}

}  // namespace

int main(int count, char** arguments) try {
  const char *library = arguments[1], *model = arguments[2];
  Ort::Env environment;
  float total = 0;
  for (int round = 1; round <= 100; ++round) {
    environment.RegisterExecutionProviderLibrary(kName, library);
    total += negate(*open_session(environment, model, "1"), static_cast<float>(round));
    environment.UnregisterExecutionProviderLibrary(kName);
  }
  std::cout << total << '\n';

  environment.RegisterExecutionProviderLibrary(kName, library);
  try {
    open_session(environment, model, "many");
  } catch (const Ort::Exception& error) {
    std::cout << error.what() << '\n';
  }
  if (count > 3) negate(*open_session(environment, model, "1").release(), 1);
  google::protobuf::ShutdownProtobufLibrary();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
