#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/system/shared_library.hpp"
#include "base/text.hpp"

namespace ferrule::gpu::opencl {

/// The functions of the OpenCL loader. It is not linked, so that Ferrule runs without it.
struct Api {
  SharedLibrary library{"libOpenCL.so.1"};

  FERRULE_FIND(clGetPlatformIDs);
  FERRULE_FIND(clGetPlatformInfo);
  FERRULE_FIND(clGetDeviceIDs);
  FERRULE_FIND(clGetDeviceInfo);
  FERRULE_FIND(clCreateContext);
  FERRULE_FIND(clReleaseContext);
  FERRULE_FIND(clCreateCommandQueue);
  FERRULE_FIND(clReleaseCommandQueue);
  FERRULE_FIND(clCreateBuffer);
  FERRULE_FIND(clReleaseMemObject);
  FERRULE_FIND(clCreateProgramWithSource);
  FERRULE_FIND(clCreateProgramWithBinary);
  FERRULE_FIND(clBuildProgram);
  FERRULE_FIND(clGetProgramInfo);
  FERRULE_FIND(clGetProgramBuildInfo);
  FERRULE_FIND(clReleaseProgram);
  FERRULE_FIND(clCreateKernel);
  FERRULE_FIND(clSetKernelArg);
  FERRULE_FIND(clReleaseKernel);
  FERRULE_FIND(clEnqueueWriteBuffer);
  FERRULE_FIND(clEnqueueReadBuffer);
  FERRULE_FIND(clEnqueueNDRangeKernel);
  FERRULE_FIND(clFlush);
  FERRULE_FIND(clFinish);
  FERRULE_FIND(clGetEventProfilingInfo);
  FERRULE_FIND(clReleaseEvent);
};

/// Loads it on the first call. Throws if it is missing, or `is_inherited`.
const Api& api();
/// This process was forked from one that had loaded OpenCL.
bool is_inherited();

/// Throws "the GPU could not <action>: <reason>" for any status but success.
void check(cl_int status, std::string_view action);

template <auto kRelease>
struct Releaser {
  void operator()(auto* object) const {
    if (!is_inherited()) (api().*kRelease)(object);
  }
};
template <class Pointer, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Pointer>, Releaser<kRelease>>;

using OwnedContext = Owned<cl_context, &Api::clReleaseContext>;
using OwnedQueue = Owned<cl_command_queue, &Api::clReleaseCommandQueue>;
using OwnedBuffer = Owned<cl_mem, &Api::clReleaseMemObject>;
using OwnedProgram = Owned<cl_program, &Api::clReleaseProgram>;
using OwnedKernel = Owned<cl_kernel, &Api::clReleaseKernel>;
using OwnedEvent = Owned<cl_event, &Api::clReleaseEvent>;

/// Calls a clCreate function, whose last parameter receives the status.
auto create(std::string_view action, auto function, auto... arguments) {
  cl_int status = CL_SUCCESS;
  const auto object = function(arguments..., &status);
  check(status, action);
  return object;
}

/// These call a clGet...Info function, with the arguments that come before the size.
template <class T>
T ask(auto function, auto... arguments) {
  T answer{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a handle
  check(function(arguments..., sizeof(T), static_cast<void*>(&answer), nullptr), "answer a query");
  return answer;
}

std::string ask_text(auto function, auto... arguments) {
  size_t size = 0;
  check(function(arguments..., 0, nullptr, &size), "answer a query");
  std::string text(size + 1, '\0');
  check(function(arguments..., text.size(), text.data(), nullptr), "answer a query");
  text.resize(text.find('\0'));
  return text;
}

template <class T>
T fact(cl_device_id device, cl_device_info key) {
  return ask<T>(api().clGetDeviceInfo, device, key);
}

inline std::string text_fact(cl_device_id device, cl_device_info key) {
  return std::string(trim(ask_text(api().clGetDeviceInfo, device, key)));
}

}  // namespace ferrule::gpu::opencl
