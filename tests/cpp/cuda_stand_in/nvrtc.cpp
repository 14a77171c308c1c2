// The real NVRTC does the work. These only put each source before its cubin, for PoCL to run.
#include <dlfcn.h>
#include <nvrtc.h>

#include <map>

#include "base/error.hpp"
#include "stand_in.hpp"

namespace {

auto& headings = *new std::map<nvrtcProgram, std::string>();

template <class Function>
Function* next_of(Function& /*own*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

std::string& heading_of(nvrtcProgram program) {
  const ferrule::stand_in::Call call("heading", false);
  return headings[program];
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name,
                               int count, const char* const* headers, const char* const* names) {
  int major = 0, minor = 0;
  nvrtcVersion(&major, &minor);  // which also keeps the linker from dropping the real library
  const nvrtcResult status =
      next_of(nvrtcCreateProgram, __func__)(program, source, name, count, headers, names);
  heading_of(*program) = std::string(source) + '\0';
  return status;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  const std::string_view target = options[0];
  heading_of(program).insert(0, fmt::format("{}{}\n", ferrule::stand_in::kCubinHeading,
                                            target.substr(target.find("sm_"))));
  return next_of(nvrtcCompileProgram, __func__)(program, count, options);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  const nvrtcResult status = next_of(nvrtcGetCUBINSize, __func__)(program, size);
  *size += heading_of(program).size();
  return status;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  const std::string& heading = heading_of(program);
  return next_of(nvrtcGetCUBIN, __func__)(program, cubin + heading.copy(cubin, heading.size()));
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
