// Times the GPU's matrix and convolution kernels beside CLBlast's, in f32, on the first device that
// Ferrule lists. Exits with 1 if their results differ.
//
//   gpu_kernel_benchmark [--quick]
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ferrule/ferrule.hpp>
#include <functional>
#include <random>
#include <span>
#include <stdexcept>

namespace {

using ferrule::Shape;
using ferrule::Tensor;
using Microseconds = std::chrono::duration<double, std::micro>;

/// Of the largest element. Both sides add thousands of terms in f32, in different orders.
constexpr double kTolerance = 1e-4;

/// The right side is a weight if there is one batch, and otherwise an input.
struct Product {
  std::string_view name;
  int64_t batches, rows, depth, columns;
};

/// A square image, padded by half of the window.
struct Convolution {
  std::string_view name;
  int64_t images, side, channels, filters, window, stride;
  bool is_depthwise = false;
};

struct Suite {
  std::vector<Product> products;
  std::vector<Convolution> convolutions;
  int runs;
};

Suite full_suite() {
  return {{{"ResNet-50 1x1, first stage", 1, 3136, 64, 256},
           {"ResNet-50 1x1, third stage", 1, 196, 1024, 256},
           {"ResNet-50 1x1, last stage", 1, 49, 2048, 512},
           {"ResNet-50 1x1, 32 images", 1, 25088, 512, 128},
           {"MobileNetV2 expansion", 1, 3136, 24, 144},
           {"MobileNetV2 projection", 1, 196, 576, 96},
           {"BERT projection", 1, 128, 768, 768},
           {"BERT feed-forward, up", 1, 128, 768, 3072},
           {"BERT feed-forward, down", 1, 128, 3072, 768},
           {"BERT feed-forward, 32 texts", 1, 4096, 768, 3072},
           {"BERT scores", 12, 128, 64, 128},
           {"BERT context, 8 texts", 96, 384, 384, 64},
           {"GPT-2 token, projection", 1, 1, 768, 768},
           {"GPT-2 token, feed-forward", 1, 1, 3072, 768},
           {"GPT-2 token, logits", 1, 1, 768, 50257},
           {"GPT-2, 4 tokens", 1, 4, 768, 3072},
           {"7B token, feed-forward", 1, 1, 4096, 11008}},
          {{"ResNet stem", 1, 224, 3, 64, 7, 2},
           {"ResNet 3x3, first stage", 1, 56, 64, 64, 3, 1},
           {"ResNet 3x3, strided", 1, 56, 128, 128, 3, 2},
           {"ResNet 3x3, third stage", 1, 14, 256, 256, 3, 1},
           {"ResNet 3x3, last stage", 1, 7, 512, 512, 3, 1},
           {"ResNet 3x3, 32 images", 32, 28, 128, 128, 3, 1},
           {"MobileNetV2 depthwise", 1, 56, 144, 144, 3, 1, true},
           {"MobileNetV2 depthwise, strided", 1, 14, 576, 576, 3, 2, true}},
          20};
}

Suite quick_suite() {
  return {{{"Product", 1, 49, 96, 40}, {"Batched", 3, 20, 32, 24}, {"One row", 1, 1, 300, 70}},
          {{"Convolution", 2, 9, 12, 20, 3, 1}, {"Depthwise", 1, 9, 12, 12, 3, 2, true}},
          3};
}

void check(int status, std::string_view what) {
  if (status != CL_SUCCESS) throw std::runtime_error(fmt::format("{} gave error {}", what, status));
}

std::span<float> elements_of(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.get_size()};
}

Tensor random_tensor(const Shape& shape, uint32_t seed) {
  Tensor tensor(ferrule::element::f32, shape);
  std::mt19937 engine(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (float& element : elements_of(tensor)) element = uniform(engine);
  return tensor;
}

/// Transposes each of the matrices that the tensor's elements make up.
Tensor transposed(const Tensor& tensor, int64_t rows, int64_t columns) {
  Tensor result(ferrule::element::f32, {static_cast<int64_t>(tensor.get_size())});
  const std::span<float> from = elements_of(tensor), to = elements_of(result);
  for (size_t start = 0; start < from.size(); start += rows * columns) {
    for (int64_t i = 0; i < rows * columns; ++i)
      to[start + i % columns * rows + i / columns] = from[start + i];
  }
  return result;
}

/// The best of several runs, on the device's clock.
struct Measurement {
  Tensor result;
  std::string kernels;
  Microseconds time = Microseconds::max();
  /// CLBlast may pad and transpose in kernels of their own, but gives an event only for its last.
  /// So its time lies between that kernel's, in `time`, and the period of calls made back to back.
  Microseconds period = Microseconds::max();
};

/// CLBlast, on the OpenCL device of this name.
class Rival {
 public:
  using Call = std::function<CLBlastStatusCode(cl_mem left, cl_mem right, cl_mem result,
                                               cl_command_queue* queue, cl_event* event)>;

  explicit Rival(const std::string& name) : device_(find_device(name)) {
    cl_int status = CL_SUCCESS;
    context_ = {clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status), clReleaseContext};
    check(status, "clCreateContext");
    cl_command_queue queue =
        clCreateCommandQueue(context_.get(), device_, CL_QUEUE_PROFILING_ENABLE, &status);
    check(status, "clCreateCommandQueue");
    queue_ = {queue, clReleaseCommandQueue};
  }

  bool is_real_gpu() const {
    cl_device_type type = 0;
    check(clGetDeviceInfo(device_, CL_DEVICE_TYPE, sizeof type, &type, nullptr), "clGetDeviceInfo");
    return (type & CL_DEVICE_TYPE_GPU) != 0;
  }

  Measurement measure(const Tensor& left, const Tensor& right, const Shape& shape, int runs,
                      const Call& call) const {
    Measurement best{Tensor(ferrule::element::f32, shape)};
    std::ranges::fill(elements_of(best.result), 0.0F);
    const auto a = upload(left), b = upload(right), result = upload(best.result);
    cl_command_queue queue = queue_.get();
    std::vector<Handle<cl_event>> events;
    for (int run = 0; run <= runs; ++run) {
      cl_event event = nullptr;
      check(call(a.get(), b.get(), result.get(), &queue, &event), "CLBlast");
      events.emplace_back(event, clReleaseEvent);
    }
    check(clEnqueueReadBuffer(queue, result.get(), CL_TRUE, 0, best.result.get_byte_size(),
                              best.result.data(), 0, nullptr, nullptr),
          "clEnqueueReadBuffer");
    for (int run = 1; run <= runs; ++run) {
      const auto end = moment(events[run], CL_PROFILING_COMMAND_END);
      const Microseconds time = end - moment(events[run], CL_PROFILING_COMMAND_START);
      const Microseconds period = end - moment(events[run - 1], CL_PROFILING_COMMAND_END);
      best.time = std::min(best.time, time);
      best.period = std::min(best.period, period);
    }
    return best;
  }

 private:
  template <class Pointer>
  using Handle = std::shared_ptr<std::remove_pointer_t<Pointer>>;

  static cl_device_id find_device(const std::string& name) {
    constexpr cl_uint most = 64;
    std::vector<cl_platform_id> platforms(most);
    cl_uint count = 0;
    check(clGetPlatformIDs(most, platforms.data(), &count), "clGetPlatformIDs");
    platforms.resize(std::min(count, most));
    for (cl_platform_id platform : platforms) {
      std::vector<cl_device_id> devices(most);
      if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, most, devices.data(), &count) != CL_SUCCESS)
        continue;
      devices.resize(std::min(count, most));
      for (cl_device_id device : devices) {
        std::string own(1024, '\0');
        check(clGetDeviceInfo(device, CL_DEVICE_NAME, own.size(), own.data(), nullptr),
              "clGetDeviceInfo");
        if (own.find(name) != std::string::npos) return device;
      }
    }
    throw std::runtime_error(fmt::format("OpenCL has no device named {}", name));
  }

  static std::chrono::nanoseconds moment(const Handle<cl_event>& event, cl_profiling_info which) {
    cl_ulong nanoseconds = 0;
    check(clGetEventProfilingInfo(event.get(), which, sizeof nanoseconds, &nanoseconds, nullptr),
          "clGetEventProfilingInfo");
    return std::chrono::nanoseconds(nanoseconds);
  }

  Handle<cl_mem> upload(const Tensor& tensor) const {
    cl_int status = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(context_.get(), CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                                   tensor.get_byte_size(), tensor.data(), &status);
    check(status, "clCreateBuffer");
    return {buffer, clReleaseMemObject};
  }

  cl_device_id device_;
  Handle<cl_context> context_;
  Handle<cl_command_queue> queue_;
};

class Benchmark {
 public:
  explicit Benchmark(int runs)
      : name_(core_.get_property("GPU", ferrule::device::full_name)), rival_(name_), runs_(runs) {}

  void print_heading() const {
    fmt::print("Device: {}\n", name_);
    if (!rival_.is_real_gpu()) fmt::print("NOT A GPU: these times say nothing of a GPU's speed.\n");
    fmt::print(
        "Device time in microseconds, the best of {} runs. CLBlast's ranges from its last kernel\n"
        "alone to a whole call. A ratio above 1 means that Ferrule is faster.\n\n",
        runs_);
    fmt::print(kRow, "Case", "Kernel", "Ferrule", "GFLOP/s", "Routine", "CLBlast", "Ratio",
               "Difference");
  }

  bool all_agree() const { return all_agree_; }

  void compare(const Product& p) {
    const Tensor left = random_tensor({p.batches, p.rows, p.depth}, 1);
    const Tensor right = random_tensor({p.batches, p.depth, p.columns}, 2);
    ferrule::ModelBuilder model{.nodes = {{"MatMul", {"x", "w"}, {"y"}}}};
    Feed feed{{"x", left}};
    (p.batches == 1 ? model.weights : feed)["w"] = right;
    const Measurement ours = measure(model, feed);

    const auto measure_rival = [&](bool is_transposed) {
      const Tensor b = is_transposed ? transposed(right, p.depth, p.columns) : right;
      return rival_.measure(left, b, ours.result.get_shape(), runs_, multiply(p, is_transposed));
    };
    Measurement theirs = measure_rival(false);
    // Ferrule lays weights out as it likes, so CLBlast gets the better of both layouts.
    if (p.batches == 1)
      theirs = std::ranges::min(theirs, measure_rival(true), {}, &Measurement::period);
    theirs.kernels = p.batches > 1 ? "batched" : p.rows > 1 ? "GEMM" : "GEMV";
    report(p.name, p.depth, ours, theirs);
  }

  // Each side has the layout that it would have inside a network: channels last, or first.
  void compare(const Convolution& c) {
    const int64_t pad = c.window / 2, groups = c.is_depthwise ? c.channels : 1;
    const int64_t group_channels = c.channels / groups, group_filters = c.filters / groups;
    const Tensor image = random_tensor({c.images, c.side, c.side, c.channels}, 1);
    // CLBlast has no groups. It takes them as more images, so all get the same filters.
    const Tensor filters = random_tensor({group_filters, group_channels, c.window, c.window}, 2);
    const Tensor all_filters(ferrule::element::f32,
                             {c.filters, group_channels, c.window, c.window});
    for (int64_t group = 0; group < groups; ++group) {
      std::ranges::copy(elements_of(filters),
                        all_filters.data<float>() + group * filters.get_size());
    }

    using List = std::vector<int64_t>;
    const ferrule::ModelBuilder model{
        .weights = {{"w", all_filters}},
        .nodes = {{"Transpose", {"x"}, {"image"}, {{"perm", List{0, 3, 1, 2}}}},
                  {"Conv",
                   {"image", "w"},
                   {"map"},
                   {{"pads", List(4, pad)}, {"strides", List(2, c.stride)}, {"group", groups}}},
                  {"Transpose", {"map"}, {"y"}, {{"perm", List{0, 2, 3, 1}}}}}};
    const Measurement ours = measure(model, {{"x", image}});

    const Shape& shape = ours.result.get_shape();
    Measurement theirs = rival_.measure(
        transposed(image, c.side * c.side, c.channels), filters, shape, runs_,
        [&](cl_mem x, cl_mem w, cl_mem y, cl_command_queue* queue, cl_event* event) {
          return CLBlastSconvgemm(CLBlastKernelModeCrossCorrelation, group_channels, c.side, c.side,
                                  c.window, c.window, pad, pad, c.stride, c.stride, 1, 1,
                                  group_filters, c.images * groups, x, 0, w, 0, y, 0, queue, event);
        });
    theirs.result = transposed(theirs.result, c.filters, shape[1] * shape[2]);
    theirs.kernels = "Convgemm";
    report(c.name, group_channels * c.window * c.window, ours, theirs);
  }

 private:
  using Feed = decltype(ferrule::ModelBuilder::weights);
  static constexpr std::string_view kRow = "{:<31} {:<13} {:>9} {:>8}  {:<8} {:>19} {:>13}  {}\n";

  static Rival::Call multiply(const Product& p, bool is_transposed) {
    return [=](cl_mem a, cl_mem b, cl_mem c, cl_command_queue* queue, cl_event* event) {
      constexpr CLBlastLayout layout = CLBlastLayoutRowMajor;
      constexpr CLBlastTranspose no = CLBlastTransposeNo, yes = CLBlastTransposeYes;
      const size_t m = p.rows, n = p.columns, k = p.depth;
      const size_t b_rows = is_transposed ? n : k, b_columns = is_transposed ? k : n;
      if (p.batches > 1) {
        return CLBlastSgemmStridedBatched(layout, no, is_transposed ? yes : no, m, n, k, 1, a, 0, k,
                                          m * k, b, 0, b_columns, k * n, 0, c, 0, n, m * n,
                                          p.batches, queue, event);
      }
      if (m == 1) {
        return CLBlastSgemv(layout, is_transposed ? no : yes, b_rows, b_columns, 1, b, 0, b_columns,
                            a, 0, 1, 0, c, 0, 1, queue, event);
      }
      return CLBlastSgemm(layout, no, is_transposed ? yes : no, m, n, k, 1, a, 0, k, b, 0,
                          b_columns, 0, c, 0, n, queue, event);
    };
  }

  Measurement measure(ferrule::ModelBuilder model, const Feed& feed) const {
    for (const auto& [name, tensor] : feed)
      model.inputs.emplace_back(name, ferrule::element::f32, tensor.get_shape());
    model.outputs.emplace_back("y", ferrule::element::f32, ferrule::PartialShape());
    ferrule::InferRequest request =
        core_
            .compile_model(model.build(), "GPU", ferrule::enable_profiling(true),
                           ferrule::hint::inference_precision(ferrule::element::f32))
            .create_infer_request();
    for (const auto& [name, tensor] : feed) request.set_tensor(name, tensor);

    Measurement best;
    for (int run = 0; run <= runs_; ++run) {
      request.infer();
      Microseconds time{};
      best.kernels.clear();
      for (const ferrule::ProfilingInfo& step : request.get_profiling_info()) {
        time += step.real_time;
        best.kernels += (best.kernels.empty() ? "" : "+") + step.exec_type;
      }
      if (run > 0) best.time = std::min(best.time, time);
    }
    best.result = request.get_output_tensor();
    return best;
  }

  void report(std::string_view name, int64_t depth, const Measurement& ours,
              const Measurement& theirs) {
    const std::span<float> found = elements_of(ours.result), wanted = elements_of(theirs.result);
    float largest = 0, difference = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      const float gap = std::abs(found[i] - wanted[i]);
      largest = std::max(largest, std::abs(wanted[i]));
      difference = std::isnan(gap) ? INFINITY : std::max(difference, gap);
    }
    const bool agrees = difference <= kTolerance * largest;
    all_agree_ = all_agree_ && agrees;
    const double flops = 2.0 * static_cast<double>(depth * std::ssize(found));
    fmt::print(kRow, name, ours.kernels, fmt::format("{:.1f}", ours.time.count()),
               fmt::format("{:.1f}", flops / ours.time.count() / 1e3), theirs.kernels,
               fmt::format("{:.1f} - {:.1f}", theirs.time.count(), theirs.period.count()),
               fmt::format("{:.2f} - {:.2f}", theirs.time / ours.time, theirs.period / ours.time),
               fmt::format("{:.0e}{}", difference / largest, agrees ? "" : " WRONG"));
    std::fflush(stdout);
  }

  ferrule::Core core_;
  std::string name_;
  Rival rival_;
  int runs_;
  bool all_agree_ = true;
};

}  // namespace

int main(int argc, char** argv) try {
  const bool is_quick = argc == 2 && std::string_view(argv[1]) == "--quick";
  if (argc > 1 && !is_quick) {
    std::fputs("usage: gpu_kernel_benchmark [--quick]\n", stderr);
    return 2;
  }
  const Suite suite = is_quick ? quick_suite() : full_suite();
  Benchmark benchmark(suite.runs);
  benchmark.print_heading();
  for (const Product& product : suite.products) benchmark.compare(product);
  for (const Convolution& convolution : suite.convolutions) benchmark.compare(convolution);
  return benchmark.all_agree() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu_kernel_benchmark: %s\n", error.what());
  return 1;
}
