#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/tensor.hpp"

namespace ferrule::cli {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

bool is_npz(std::string_view contents);

/// Reads the contents of an .npz file, compressed or not.
std::vector<NamedTensor> decode_npz(std::string_view contents);

/// What NumPy finds an array of this name under: the name, unless it is unprintable or would lead
/// out of the folder that the file is unzipped in. Then it has `%XX` for those bytes, as a URL has.
std::string npz_key(std::string_view name);

/// Replaces `file` in one step, or leaves it as it was. A key that is taken gets a number.
void write_npz(const std::filesystem::path& file, const std::vector<NamedTensor>& arrays);

}  // namespace ferrule::cli
