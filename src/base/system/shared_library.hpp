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

// Declares a member that points to a function of the member `library`. CUDA's headers turn many
// names into those of later versions, such as cuMemAlloc_v2, so the name is expanded before it is
// quoted.
#define FERRULE_QUOTE(name) #name
// NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration
#define FERRULE_FIND(name) \
  decltype(::name)* name = library.find<decltype(::name)>(FERRULE_QUOTE(name))
// NOLINTEND(bugprone-macro-parentheses)
