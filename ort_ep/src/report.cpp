#include "report.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "ferrule/error.hpp"
#include "ferrule/printable.hpp"

namespace ferrule::ort {
namespace {

using Json = nlohmann::json;

Json as_json(const Any& any) {
  return std::visit(
      []<class T>(const T& value) {
        Json json = Json::object();
        if constexpr (std::same_as<T, AnyMap>) {
          for (const auto& [key, entry] : value) json[key] = as_json(entry);
        } else if constexpr (std::same_as<T, std::string>) {
          json = as_utf8(value);
        } else {
          json = value;
        }
        return json;
      },
      any.variant());
}

Json describe(const Partition& partition) {
  const CompiledModel compiled = partition.compiled();
  Json json{{"explanation", compiled.explain()}};
  for (const Operation& operation : compiled.get_runtime_model()->get_ops()) {
    json["nodes"].push_back(as_utf8(operation.name));
  }
  for (const PropertyName& key : compiled.get_property(supported_properties)) {
    json["properties"][key] = as_json(compiled.get_property(key));
  }
  return json;
}

}  // namespace

void write_report(std::span<const std::unique_ptr<Partition>> partitions,
                  const std::filesystem::path& path) {
  Json report = Json::array();
  for (const std::unique_ptr<Partition>& partition : partitions) {
    report.push_back(describe(*partition));
  }
  std::ofstream file(path);
  file << report.dump(2, ' ', /*ensure_ascii=*/true) << std::flush;
  if (!file) throw Error("cannot write the report to '" + path.string() + "'");
}

}  // namespace ferrule::ort
