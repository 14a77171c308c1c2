#include "bench/json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "bench/counters.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

using Json = nlohmann::ordered_json;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr int kOneLine = -1;

std::string dump(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true);
}

Json object(const Fields& fields) {
  Json json = Json::object();
  for (const auto& [label, value] : fields) json[label] = as_utf8(value);
  return json;
}

Json counters(const Profile& profile) {
  Json nodes = Json::array();
  for (const ProfilingInfo& step : profile) {
    nodes.push_back(object({{"name", step.node_name},
                            {"node_type", step.node_type},
                            {"status", kStepStatus},
                            {"real_time", format_step_time(step.real_time)},
                            {"cpu_time", format_step_time(step.real_time)},
                            {"exec_type", step.exec_type}}));
  }
  const std::string total = format_step_time(total_time(profile));
  return {{"nodes", nodes}, {"total_real_time", total}, {"total_cpu_time", total}};
}

Json slice(const ProfilingInfo& step, std::chrono::steady_clock::time_point origin) {
  return {{"ph", "X"},
          {"name", as_utf8(step.node_name)},
          {"cat", as_utf8(step.node_type)},
          {"pid", 1},
          {"tid", step.stream + 1},
          {"ts", Microseconds(step.start - origin).count()},
          {"dur", Microseconds(step.real_time).count()},
          {"args", {{"kernel", step.exec_type}, {"flops", step.flops}, {"bytes", step.bytes}}}};
}

// Perfetto keeps thread 0 for the idle task.
Json track(int64_t stream) {
  return {{"ph", "M"},
          {"name", "thread_name"},
          {"pid", 1},
          {"tid", stream + 1},
          {"args", {{"name", "stream " + std::to_string(stream)}}}};
}

}  // namespace

std::string config_json(const std::map<std::string, Fields>& sections) {
  Json json = Json::object();
  for (const auto& [device, settings] : sections) json[device] = object(settings);
  return dump(json) + '\n';
}

std::string report_json(const Report& report) {
  return dump({{"cmd_options", object(report.flags)},
               {"configuration_setup", object(report.setup)},
               {"execution_results", object(report.results)},
               {"compiled_properties", object(report.properties)}}) +
         '\n';
}

std::string counters_json(const std::vector<Profile>& profiles, bool is_average) {
  Json requests = Json::array();
  for (const Profile& profile : profiles) requests.push_back(counters(profile));
  return dump(is_average ? Json{{"report_type", "average"}, {"avg_performance", requests.front()}}
                         : Json{{"report_type", "detailed"}, {"detailed_performance", requests}}) +
         '\n';
}

// Event by event, as one tree of them all would take ten times the memory of its text.
std::string trace_json(const Profile& steps) {
  const auto first = std::ranges::min_element(steps, {}, &ProfilingInfo::start);
  std::set<int64_t> streams;
  std::vector<std::string> events;
  for (const ProfilingInfo& step : steps) {
    if (streams.insert(step.stream).second) events.push_back(dump(track(step.stream), kOneLine));
    events.push_back(dump(slice(step, first->start), kOneLine));
  }
  return "{\"traceEvents\": [\n" + join(events, ",\n") + "\n]}\n";
}

}  // namespace ferrule::cli
