#pragma once

#include "devices/cpu/kernels/kernels.hpp"
#include "ops/attention.hpp"

// What a decoder does between its products.
namespace ferrule::cpu {

/// Which features of a head turn together, and the signs with which each takes in the other.
struct Pairing {
  /// Otherwise one is from each half.
  bool are_neighbours;
  float first_sign;
  float second_sign;

  bool operator==(const Pairing&) const = default;
};

/// output = x * cosines + signed partners of x * sines
struct Rotation {
  Pairing pairing;
  Source x, cosines, sines;
  Target output;
  Extent extent;
};

/// The keys and values of a block take 32 KB with heads of 64, and so stay in the first level of
/// cache for the other queries that share them.
inline constexpr int64_t kDecodedKeys = 64;

/// One query's softmax over the keys that it has met so far. Its weighted sum of values follows it.
struct alignas(kCacheLine) RunningSoftmax {
  float peak;
  float total;

  float* sums() { return reinterpret_cast<float*>(this + 1); }
};

/// One query meets up to `kDecodedKeys` more keys.
struct KeyBlock {
  const ops::Attention& op;
  const float* query;
  Source keys, values;  // a row for each key
  int64_t count, depth, width;
  const float* addend;     // optional
  const uint8_t* visible;  // optional
  RunningSoftmax& softmax;
  /// Rows that are needed later, and are fetched towards the cache meanwhile.
  Source upcoming_keys, upcoming_values;
  int64_t upcoming_count;
};

class DecoderKernels {
 public:
  virtual void rotate(const Rotation& rotation) const = 0;
  virtual void attend(const KeyBlock& block) const = 0;
  /// Divides the sums of softmaxes over several parts of the keys by their total, and returns that.
  virtual float join(std::span<RunningSoftmax* const> parts, int64_t width,
                     float* result) const = 0;

 protected:
  ~DecoderKernels() = default;
};

}  // namespace ferrule::cpu
