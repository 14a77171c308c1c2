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

/// Replaces `file` in one step, or leaves it as it was. Whatever would make a name a path, or
/// unprintable, becomes '_', and a name that is then taken gets a number.
void write_npz(const std::filesystem::path& file, const std::vector<NamedTensor>& arrays);

}  // namespace ferrule::cli
