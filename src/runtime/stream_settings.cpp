#include "runtime/stream_settings.hpp"

#include "base/error.hpp"

namespace ferrule {

int64_t requested_streams(Settings& settings, int64_t numa_nodes) {
  using enum hint::PerformanceMode;
  const int64_t given = settings.given(num_streams).value_or(0);
  if (given >= 0) return given;
  const bool is_auto = given == streams::AUTO;
  settings.settle(hint::performance_mode.name(), is_auto ? THROUGHPUT : LATENCY, num_streams.name(),
                  is_auto ? "NUM_STREAMS=AUTO means THROUGHPUT" : "NUM_STREAMS=NUMA means LATENCY");
  return is_auto ? 0 : numa_nodes;
}

int64_t settle_streams(Settings& settings, int64_t count, int64_t limit,
                       const std::string& reason_for_limit) {
  std::string obstacle;
  const auto cap = [&](int64_t most, const std::string& reason) {
    if (most == 0 || count <= most) return;
    count = most;
    obstacle = reason;
  };
  cap(limit, reason_for_limit);
  cap(settings.get(hint::num_requests),
      fmt::format("{} allows no more", hint::num_requests.name()));
  const bool is_number = settings.given(num_streams) > 0;
  if (!is_number && !obstacle.empty())
    settings.remark(fmt::format("The streams are cut to {}: {}.", count, obstacle));
  settings.settle(num_streams.name(), count, "hint", is_number ? obstacle : "");
  return count;
}

}  // namespace ferrule
