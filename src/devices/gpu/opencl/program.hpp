#pragma once

#include "devices/gpu/driver.hpp"
#include "devices/gpu/opencl/api.hpp"

namespace ferrule::gpu::opencl {

/// A kernel is a program of its own. Each queue makes its own cl_kernel of it, since that holds the
/// arguments.
class BuiltProgram final : public Kernel {
 public:
  BuiltProgram(cl_context context, cl_device_id device, std::string_view source);
  BuiltProgram(cl_context context, cl_device_id device, std::span<const std::byte> binary);

  std::vector<std::byte> binary() const override;
  OwnedKernel instantiate() const;

  /// All that decides a program's binary, besides its source.
  static std::string describe_compiler(cl_device_id device);

 private:
  void build(cl_device_id device);

  OwnedProgram program_;
};

}  // namespace ferrule::gpu::opencl
