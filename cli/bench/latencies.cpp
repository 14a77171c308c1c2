#include "bench/latencies.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace ferrule::cli {
namespace {

// Each doubling is cut into 2^8 buckets, so that none is wider than 0.4% of its values.
constexpr int kFractionBits = 8;

size_t bucket_of(uint64_t nanoseconds) {
  const size_t dropped_bits = std::bit_width(nanoseconds >> (kFractionBits + 1));
  return (dropped_bits << kFractionBits) + (nanoseconds >> dropped_bits);
}

}  // namespace

void Latencies::Bucket::merge(const Bucket& other) {
  count += other.count;
  total += other.total;
}

void Latencies::add(std::chrono::nanoseconds latency) {
  const size_t bucket = bucket_of(latency.count());
  if (bucket >= buckets_.size()) buckets_.resize(bucket + 1);
  buckets_[bucket].merge({1, latency});
  all_.merge({1, latency});
  min_ = std::min(min_, latency);
  max_ = std::max(max_, latency);
}

void Latencies::merge(const Latencies& other) {
  buckets_.resize(std::max(buckets_.size(), other.buckets_.size()));
  for (size_t i = 0; i < other.buckets_.size(); ++i) buckets_[i].merge(other.buckets_[i]);
  all_.merge(other.all_);
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
}

Milliseconds Latencies::percentile(int percent) const {
  int64_t seen = 0;
  for (const Bucket& bucket : buckets_) {
    seen += bucket.count;
    if (seen * 100 >= count() * percent) return bucket.average();
  }
  return max_;
}

std::string format_latency(Milliseconds latency, Milliseconds typical) {
  return typical < Milliseconds(1) ? fmt::format("{:.2f} us", latency.count() * 1000)
                                   : fmt::format("{:.2f} ms", latency.count());
}

}  // namespace ferrule::cli
