#include "config/properties.hpp"

#include "base/error.hpp"

namespace ferrule {
namespace {

// The kind of a property's default is the kind of its values.
AnyMap defaults() {
  return {
      {keys::kInferenceNumThreads, 0},  // one for each core
      {keys::kInstructionSet, "AUTO"},
      {keys::kPerfCount, false},
  };
}

Any convert_like(const Any& model, const Any& value) {
  Any converted =
      std::visit([&]<class T>(const T&) { return Any(value.as<T>()); }, model.variant());
  const auto* number = std::get_if<int64_t>(&converted.variant());
  require(number == nullptr || *number >= 0, "expected 0 or more, found {}",
          value.as<std::string>());
  return converted;
}

}  // namespace

AnyMap resolve_properties(const AnyMap& given) {
  AnyMap resolved = defaults();
  for (const auto& [key, value] : given) {
    require(key != keys::kFullDeviceName, "the property {} is read-only", key);
    const Any& current = look_up_property(resolved, key);
    try {
      resolved[key] = convert_like(current, value);
    } catch (const Error& error) {
      fail("{}: {}", key, error.what());
    }
  }
  return resolved;
}

const Any& look_up_property(const AnyMap& properties, const std::string& key) {
  if (properties.contains(key)) return properties.at(key);
  std::vector<std::string> known;
  for (const auto& [name, value] : properties) known.push_back(name);
  fail("unknown property '{}'; there are {}", key, join(known));
}

}  // namespace ferrule
