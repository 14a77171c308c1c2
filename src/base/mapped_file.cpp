#include "base/mapped_file.hpp"

#include "ferrule/error.hpp"

namespace ferrule {

bool MappedFile::read(std::span<const std::byte> part, std::byte* destination) const try {
  file_.read(part.data() - bytes().data(), {destination, part.size()});
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace ferrule
