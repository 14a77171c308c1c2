#include "bench/csv.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "bench/counters.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

/// Whether a spreadsheet would compute a cell that starts so. A negative number is no formula.
bool starts_formula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \""), text.size()));
  if (!text.starts_with('-')) return text.substr(0, 1).find_first_of("=+@") == 0;
  const std::string_view digits = text.substr(0, text.find_first_of(",]")).substr(1);
  return digits.find_first_not_of(".0123456789") != std::string_view::npos;
}

/// One cell, on one line, that a spreadsheet will not run as a formula, even if it parts cells at
/// commas. Without a leading apostrophe, it is the value with backslash escapes.
std::string cell(std::string_view value) {
  const std::string plain = escaped(value);
  std::string text = starts_formula(plain) || plain.starts_with('\'') ? "'" : "";
  for (size_t i = 0; i < plain.size(); ++i) {
    const bool is_risky = plain[i] == ',' && starts_formula(std::string_view(plain).substr(i + 1));
    text += is_risky ? "\\x2c" : std::string(1, plain[i]);
  }
  if (text.find_first_of(";\"") == std::string::npos) return text;

  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string section(std::string_view title, const Fields& fields) {
  std::string text = fmt::format("{}\n", title);
  for (const auto& [label, value] : fields) text += fmt::format("{};{}\n", label, cell(value));
  return text + '\n';
}

}  // namespace

std::string report_csv(const Report& report) {
  return section("Command line parameters", report.flags) +
         section("Configuration setup", report.setup) +
         section("Execution results", report.results) +
         section("Compiled model properties", report.properties);
}

std::string counters_csv(const std::vector<Profile>& profiles) {
  std::string text;
  for (const Profile& profile : profiles) {
    text += "layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms)\n";
    for (const ProfilingInfo& step : profile) {
      text +=
          fmt::format("{0};{1};{2};{3};{4};{4}\n", cell(step.node_name), kStepStatus,
                      cell(step.node_type), cell(step.exec_type), format_step_time(step.real_time));
    }
    text += fmt::format("Total;;;;{0};{0}\n\n", format_step_time(total_time(profile)));
  }
  return text;
}

}  // namespace ferrule::cli
