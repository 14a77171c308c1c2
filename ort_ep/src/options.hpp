#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ferrule/any.hpp"
#include "ferrule/shape.hpp"
#include "ort.hpp"

namespace ferrule::ort {

/// ONNX Runtime's own options for EPContext models.
struct ContextOptions {
  bool is_written = false;
  bool embeds = false;
  /// Of the EPContext model, if it is given.
  std::filesystem::path path;
  std::string name_prefix;
};

/// What a session asks of Ferrule.
struct Options {
  std::string device = "CPU";  // as in the OpenVINO provider
  AnyMap config;
  /// For the model's inputs, by name. An empty name stands for all.
  std::map<std::string, PartialShape> shapes;
  bool compiles_for_each_shape = false;
  /// ONNX Runtime's threads keep their cores for a while after each of its nodes.
  bool host_threads_spin = true;
  ContextOptions context;
  std::vector<std::string> warnings;
};

/// Throws on an unknown option or a bad value. Properties are left for the Core to check.
Options read_options(Ort::ConstSessionOptions session);

}  // namespace ferrule::ort
