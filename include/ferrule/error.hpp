#pragma once

#include <stdexcept>
#include <string_view>

#include "ferrule/export.hpp"

namespace ferrule {

/// What Ferrule throws for any fault. Its message names the file, node, input or key at fault.
class FERRULE_API Error : public std::runtime_error {
 public:
  /// The message is made `printable`, since it quotes what files hold.
  explicit Error(std::string_view message);
};

}  // namespace ferrule
