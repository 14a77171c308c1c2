#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace ferrule::cli {

using Milliseconds = std::chrono::duration<double, std::milli>;

/// A histogram of durations. Its size does not grow with their number, which can reach billions.
class Latencies {
 public:
  void add(std::chrono::nanoseconds latency);
  void merge(const Latencies& other);

  int64_t count() const { return all_.count; }
  // These need at least one latency.
  Milliseconds average() const { return all_.average(); }
  Milliseconds min() const { return min_; }
  Milliseconds max() const { return max_; }
  /// By nearest rank, to within 0.4%.
  Milliseconds percentile(int percent) const;

 private:
  struct Bucket {
    int64_t count = 0;
    std::chrono::nanoseconds total{};

    void merge(const Bucket& other);
    Milliseconds average() const { return Milliseconds(total) / count; }
  };

  std::vector<Bucket> buckets_;
  Bucket all_;
  std::chrono::nanoseconds min_ = std::chrono::nanoseconds::max();
  std::chrono::nanoseconds max_{};
};

/// In "ms" or, if `typical` is below one of those, in "us".
std::string format_latency(Milliseconds latency, Milliseconds typical);

}  // namespace ferrule::cli
