#include "formats/ir/constants.hpp"

#include "base/error.hpp"
#include "formats/onnx/lfs.hpp"
#include "formats/onnx/raw_data.hpp"

namespace ferrule::ir {

Tensor Constants::read(element::Type type, const Shape& shape, size_t offset, size_t size) {
  require(type != element::string, "constant strings are not supported");
  require(shape.size() <= kMaxRank, "rank {} is past the limit of {}", shape.size(), kMaxRank);
  const size_t needed = onnx::raw_size(type, shape);
  require(size >= needed, "{} {} needs {} bytes, but its size is {}", type, shape, needed, size);
  if (needed == 0) return {type, shape};
  Tensor& known = known_[{offset, type, shape}];
  if (known) return known;
  const std::string subject =
      path_.empty() ? "the weights" : fmt::format("weights '{}'", path_.string());
  return known = concerning(subject, [&] { return load(type, shape, offset, needed); });
}

Tensor Constants::load(element::Type type, const Shape& shape, size_t offset, size_t size) {
  if (!path_.empty() && !file_) {
    log_->add(path_);
    bytes_ = file_.emplace(path_).bytes();
    onnx::refuse_lfs_pointer(bytes_);
  }
  require(!bytes_.empty() || file_, "none were given");
  require(offset <= bytes_.size() && size <= bytes_.size() - offset,
          "too short: {} bytes at offset {} lie past the end of {} bytes", size, offset,
          bytes_.size());
  // Constants with the same bytes share them in the file, but not here if their shapes differ.
  constexpr size_t most_copies = 16, allowance = 64 << 20;
  copied_ += size;
  require(copied_ <= most_copies * bytes_.size() + allowance,
          "the constants overlap, and are past the limit of {} times its size", most_copies);
  const std::span elements = bytes_.subspan(offset, size);
  return onnx::load_raw(loader_, type, shape, elements,
                        file_ ? WeightLoader::Source(*file_) : bytes_);
}

}  // namespace ferrule::ir
