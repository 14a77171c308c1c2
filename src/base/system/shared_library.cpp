#include "base/system/shared_library.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace ferrule {

SharedLibrary::SharedLibrary(const char* name) : handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail("{}", dlerror());
}

void* SharedLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  require(address != nullptr, "the library has no function {}", name);
  return address;
}

}  // namespace ferrule
