#include "devices/hetero/partition.hpp"

#include <algorithm>
#include <set>

#include "runtime/model_cost.hpp"

namespace ferrule::hetero {
namespace {

using Edge = Dataflow::Edge;

Partition without_empty_parts(const Partition& parts) {
  Partition result;
  std::vector<size_t> numbers(parts.device_of.size());
  for (const size_t part : std::set(parts.part_of.begin(), parts.part_of.end())) {
    if (result.device_of.empty() || result.device_of.back() != parts.device_of[part])
      result.device_of.push_back(parts.device_of[part]);
    numbers[part] = result.device_of.size() - 1;
  }
  for (const size_t part : parts.part_of) result.part_of.push_back(numbers[part]);
  return result;
}

// The devices take turns, and each does all that it can in its turn.
Partition take_turns(const Dataflow& flow, std::span<const size_t> devices, size_t first_device) {
  const size_t count = std::ranges::max(devices) + 1;
  std::vector<size_t> turns(devices.size());
  const auto postpone = [&](size_t work, size_t earliest) {
    size_t& turn = turns[work];
    for (turn = std::max(turn, earliest); turn % count != devices[work];) ++turn;
  };
  for (size_t work = 0; work < turns.size(); ++work) postpone(work, first_device);
  for (const Edge& edge : flow.edges()) {
    if (edge.from != Dataflow::kCaller && edge.to != Dataflow::kCaller)
      postpone(edge.to, turns[edge.from]);
  }
  std::vector<size_t> whose(std::ranges::max(turns) + 1);
  for (size_t turn = 0; turn < whose.size(); ++turn) whose[turn] = turn % count;
  return without_empty_parts({turns, whose});
}

// Work that makes more than it reads, such as a mask or an unpacked weight, waits for the last part
// that is in time for its readers. Its results then need not pass through the host.
void delay_growth(const Dataflow& flow, Partition& parts) {
  const size_t count = flow.work().size();
  std::vector<std::vector<size_t>> readers(count);
  std::vector<double> growth(count);
  for (const Edge& edge : flow.edges()) {
    if (edge.to == Dataflow::kCaller) continue;
    if (edge.from != Dataflow::kCaller) readers[edge.from].push_back(edge.to);
    if (edge.carries_elements) growth[edge.to] -= usual_bytes(edge.value);
  }
  for (size_t work = count; work-- > 0;) {
    if (readers[work].empty() || growth[work] + usual_bytes(flow.work()[work]->output()) < 0)
      continue;
    size_t latest = parts.device_of.size();
    for (const size_t reader : readers[work]) latest = std::min(latest, parts.part_of[reader]);
    while (parts.device_of[latest] != parts.device_of[parts.part_of[work]]) --latest;
    parts.part_of[work] = latest;
  }
}

}  // namespace

Partition partition(const Dataflow& flow, std::span<const size_t> devices) {
  Partition best;
  for (const size_t first : std::set(devices.begin(), devices.end())) {
    Partition next = take_turns(flow, devices, first);
    if (best.device_of.empty() || next.device_of.size() < best.device_of.size())
      best = std::move(next);
  }
  delay_growth(flow, best);
  return without_empty_parts(best);
}

}  // namespace ferrule::hetero
