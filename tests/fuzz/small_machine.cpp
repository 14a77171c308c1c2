// A machine with little memory, so that a model that asks for much is refused and not run slowly.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#include <sys/mman.h>

#include <cstdlib>
#include <new>

// libFuzzer itself needs a block of 21 MB. Allocations record no stacks, which saves a third of the
// time. ASAN_OPTIONS can ask for them.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=24:quarantine_size_mb=16:"
         "malloc_context_size=0:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0";
}

// The linker sends Ferrule's calls here.
extern "C" void* __wrap_mmap(void* at, size_t bytes, int access, int flags, int file,
                             off_t offset) {
  constexpr size_t most = 20 << 20;
  return bytes > most ? MAP_FAILED : mmap64(at, bytes, access, flags, file, offset);
}

// The sanitiser's own would end the program, where the library's throws.
extern "C" void* __wrap__Znwm(size_t bytes) {
  if (void* block = std::malloc(bytes)) return block;
  throw std::bad_alloc();
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
