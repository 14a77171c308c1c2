#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "partition.hpp"

namespace ferrule::ort {

/// A JSON list that has each partition's "nodes", "properties" and "explanation".
void write_report(std::span<const std::unique_ptr<Partition>> partitions,
                  const std::filesystem::path& path);

}  // namespace ferrule::ort
