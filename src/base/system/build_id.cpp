#include "base/system/build_id.hpp"

#include <link.h>

#include <algorithm>
#include <span>

#include "base/arithmetic.hpp"
#include "base/error.hpp"

namespace ferrule {
namespace {

using ElfSegment = ElfW(Phdr);

// Each note is a header, then its maker's name and its contents, both padded.
std::string build_id_among(std::span<const uint8_t> notes, int64_t alignment) {
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes.data());
    const int64_t start = round_up(int64_t{sizeof note} + note.n_namesz, alignment);
    if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU")
      return fmt::format("{:02x}", fmt::join(notes.subspan(start, note.n_descsz), ""));
    notes = notes.subspan(std::min(round_up(start + note.n_descsz, alignment), std::ssize(notes)));
  }
  return {};
}

int find_own_build_id(dl_phdr_info* object, size_t /*size*/, void* result) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const auto has_this_code = [&](const ElfSegment& segment) {
    const uintptr_t here = reinterpret_cast<uintptr_t>(&find_own_build_id) - object->dlpi_addr;
    return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, has_this_code)) return 0;
  for (const ElfSegment& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* notes = reinterpret_cast<const uint8_t*>(object->dlpi_addr + segment.p_vaddr);
    *static_cast<std::string*>(result) +=
        build_id_among({notes, segment.p_memsz}, segment.p_align == 8 ? 8 : 4);
  }
  return 1;
}

}  // namespace

std::string build_id() {
  std::string id;
  dl_iterate_phdr(find_own_build_id, &id);
  require(!id.empty(), "Ferrule was linked without --build-id");
  return id;
}

}  // namespace ferrule
