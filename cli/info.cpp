#include <fmt/core.h>

#include <functional>
#include <map>
#include <utility>

#include "commands.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

std::string format_bytes(size_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return fmt::format("{:.1f} GB", size / 1e9);
  if (size >= 1e6) return fmt::format("{:.1f} MB", size / 1e6);
  if (size >= 1e3) return fmt::format("{:.1f} kB", size / 1e3);
  return fmt::format("{} B", bytes);
}

std::vector<Row> overview_rows(const Model& model) {
  const Metadata& metadata = model.get_metadata();
  std::vector<Row> rows = {
      {"name", metadata.name},
      {"description", metadata.description},
      {"producer", metadata.producer},
      {"version", metadata.version == 0 ? "" : std::to_string(metadata.version)},
      {"weights", format_bytes(model.get_weight_bytes())},
  };
  erase_if(rows, [](const Row& row) { return row.back().empty(); });
  for (const auto& [domain, version] : metadata.opsets) {
    rows.push_back({"opset", fmt::format("{} {}", domain, version)});
  }
  return rows;
}

std::vector<Row> port_rows(const std::vector<Port>& ports) {
  std::vector<Row> rows;
  rows.reserve(ports.size());
  for (const Port& port : ports) {
    rows.push_back(
        {port.get_any_name(), describe_type(port), port.get_partial_shape().to_string()});
  }
  return rows;
}

// The commonest first. An operator may be supported in some of its nodes and not in others.
std::vector<Row> operator_rows(const std::vector<Operation>& operations) {
  using Kind = std::pair<std::string, bool>;
  std::map<Kind, size_t> counts;
  for (const Operation& operation : operations) ++counts[{operation.type, operation.supported}];
  std::multimap<size_t, Kind, std::greater<>> by_count;
  for (const auto& [kind, count] : counts) by_count.emplace(count, kind);

  std::vector<Row> rows;
  for (const auto& [count, kind] : by_count) {
    const auto& [type, supported] = kind;
    rows.push_back({type, std::to_string(count)});
    if (!supported) rows.back().emplace_back("unsupported");
  }
  return rows;
}

}  // namespace

void info(const std::string& model_file) {
  const std::shared_ptr<const Model> model = Core().read_model(model_file);
  print_section("Model", overview_rows(*model));
  print_section("Inputs", port_rows(model->inputs()));
  print_section("Outputs", port_rows(model->outputs()));
  print_section("Operators", operator_rows(model->get_ops()));

  std::vector<Row> properties;
  for (const auto& [key, value] : model->get_metadata().properties) {
    properties.push_back({key, value});
  }
  if (!properties.empty()) print_section("Metadata", properties);
}

}  // namespace ferrule::cli
