#pragma once

#include <string>

#include "base/error.hpp"

namespace ferrule::onnx {

/// Calls `action`, and puts `subject` before the message of any error that it throws.
decltype(auto) concerning(std::string_view subject, auto&& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", subject, error.what());
  }
}

}  // namespace ferrule::onnx
