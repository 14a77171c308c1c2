#pragma once

namespace ferrule {

/// A library that is loaded at run time. It is never unloaded, since it may have started threads.
class SharedLibrary {
 public:
  /// The error gives the system's reason.
  explicit SharedLibrary(const char* name);

  /// Throws if the library has no such function.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  void* handle_;
};

}  // namespace ferrule
