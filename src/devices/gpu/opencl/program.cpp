#include "devices/gpu/opencl/program.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "ferrule/device_failure.hpp"

namespace ferrule::gpu::opencl {
namespace {

// What dialect.hpp leaves to the driver.
constexpr std::string_view kDefinitions = R"(
typedef char i8;
typedef uchar u8;
typedef short i16;
typedef ushort u16;
typedef int i32;
typedef uint u32;
typedef long i64;
typedef ulong u64;

#define KERNEL(x, y, z) __kernel __attribute__((reqd_work_group_size(x, y, z)))
#define FUNCTION static inline
#define GLOBAL __global
#define LOCAL __local
#define IN_LOCAL __local
#define ALIGNED __attribute__((aligned(16)))
#define POINTER(p) __global char* p##_buffer, const long p##_offset
#define AT(p) (p##_buffer + p##_offset)
#define GROUP(axis) ((int)get_group_id(axis))
#define THREAD(axis) ((int)get_local_id(axis))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)

FUNCTION float float_of_half(u16 bits) { return vload_half(0, (const half*)&bits); }
FUNCTION u16 half_of_float(float value) {
  u16 bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return bits;
}
FUNCTION float float_of_bits(u32 bits) { return as_float(bits); }
FUNCTION u32 bits_of_float(float value) { return as_uint(value); }
FUNCTION bool claim(GLOBAL int* flag) { return atomic_cmpxchg(flag, 0, 1) == 0; }
#line 1
)";

// Some drivers print their warnings to stderr.
std::string options_for(cl_device_id device) {
  const auto reals = fact<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
  const bool can_round = (reals & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  return fmt::format("-cl-std=CL1.2 -w{}",
                     can_round ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
}

}  // namespace

BuiltProgram::BuiltProgram(cl_context context, cl_device_id device, std::string_view source) {
  const std::string whole = std::string(kDefinitions).append(source);
  const char* text = whole.c_str();
  program_.reset(
      create("read a kernel", api().clCreateProgramWithSource, context, 1, &text, nullptr));
  build(device);
}

BuiltProgram::BuiltProgram(cl_context context, cl_device_id device,
                           std::span<const std::byte> binary) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t size = binary.size();
  program_.reset(create("load a compiled kernel", api().clCreateProgramWithBinary, context, 1,
                        &device, &size, &bytes, nullptr));
  build(device);
}

void BuiltProgram::build(cl_device_id device) {
  const cl_int status = api().clBuildProgram(program_.get(), 1, &device,
                                             options_for(device).c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    throw DeviceFailure(fmt::format(
        "the GPU could not compile a kernel:\n{}",
        trim(ask_text(api().clGetProgramBuildInfo, program_.get(), device, CL_PROGRAM_BUILD_LOG))));
  }
  check(status, "compile a kernel");
}

std::vector<std::byte> BuiltProgram::binary() const {
  std::vector<std::byte> bytes(
      ask<size_t>(api().clGetProgramInfo, program_.get(), CL_PROGRAM_BINARY_SIZES));
  std::array destinations{bytes.data()};
  check(api().clGetProgramInfo(program_.get(), CL_PROGRAM_BINARIES, sizeof destinations,
                               static_cast<void*>(destinations.data()), nullptr),
        "save a compiled kernel");
  return bytes;
}

OwnedKernel BuiltProgram::instantiate() const {
  return OwnedKernel(create("prepare a kernel", api().clCreateKernel, program_.get(), "run"));
}

std::string BuiltProgram::describe_compiler(cl_device_id device) {
  const auto platform = fact<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  return fmt::format("{}; {}; {}; driver {}; {}; definitions {:x}",
                     text_fact(device, CL_DEVICE_NAME), text_fact(device, CL_DEVICE_VERSION),
                     ask_text(api().clGetPlatformInfo, platform, CL_PLATFORM_VERSION),
                     text_fact(device, CL_DRIVER_VERSION), options_for(device),
                     std::hash<std::string_view>()(kDefinitions));
}

}  // namespace ferrule::gpu::opencl
