#pragma once

#include <fmt/core.h>

#include <array>
#include <cstdio>
#include <string_view>
#include <utility>

#include "text.hpp"

// benchmark_app's two kinds of line. Each is flushed, for whoever follows a run through a pipe.
namespace ferrule::cli {

template <class... Arguments>
void log_info(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  fmt::print("[ INFO ] {}\n",
             printable(fmt::format(format, std::forward<Arguments>(arguments)...)));
  std::fflush(stdout);
}

enum class Step : uint8_t {
  arguments,
  runtime,
  configuration,
  read,
  reshape,
  ports,
  compile,
  properties,
  requests,
  measure,
  report,
};

inline void log_step(Step step, std::string_view detail = {}) {
  constexpr std::array kTitles = {
      "Parsing and validating input arguments",
      "Loading Ferrule Runtime",
      "Setting device configuration",
      "Reading model files",
      "Resizing model to match image sizes and given batch",
      "Configuring input of the model",
      "Loading the model to the device",
      "Querying optimal runtime parameters",
      "Creating infer requests and preparing input tensors",
      "Measuring performance",
      "Dumping statistics report",
  };
  const auto index = static_cast<size_t>(step);
  fmt::print("[Step {}/{}] {}{}\n", index + 1, kTitles.size(), kTitles[index],
             detail.empty() ? "" : fmt::format(" ({})", detail));
  std::fflush(stdout);
}

}  // namespace ferrule::cli
