#pragma once

#include <string_view>
#include <vector>

#include "devices/cpu/kernels/kernels.hpp"

namespace ferrule::cpu {

struct InstructionSet {
  std::string_view name;
  const Kernels* kernels;
  bool has_vnni = false;
};

/// Those that this CPU can run, the fastest first.
std::vector<InstructionSet> available_instruction_sets();

/// Its vector adders are apart from its multipliers, and would idle in a plain product.
bool has_spare_adders();

/// What a plan is made for.
struct Hardware {
  const Kernels* kernels;
  int64_t level2_bytes;
  bool has_vnni = false;
  /// The paired product pays. Only AVX-512 has the registers for it.
  bool pairs = false;
  /// The user has given leave to compute in 16 bits.
  bool allows_int16 = false;

  /// For a product whose columns would leave most lanes of a tile idle, and whose rows fill a
  /// vector of any width.
  bool prefers_dot_products(int64_t columns, int64_t depth) const {
    return columns <= std::min<int64_t>(kernels->lanes / 2, 4) && depth >= kLineFloats;
  }

  // Rough times on one core, which only have to tell small work from large.

  /// Two vectors a cycle.
  int64_t cycles_to_multiply_add(int64_t count) const { return count / (2 * kernels->lanes); }
  /// For floats that come from beyond the first level of cache.
  static int64_t cycles_to_stream(int64_t count) { return count / 4; }
};

}  // namespace ferrule::cpu
