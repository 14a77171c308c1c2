#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "config/config.hpp"

namespace ferrule {
namespace {

using Json = nlohmann::json;

// As in the OpenVINO provider of ONNX Runtime: eight levels of objects, counting the section.
constexpr int kMaxDepth = 8;
// There are some thirty properties to set, on a few devices.
constexpr size_t kMaxConfigBytes = 64 << 10;

std::string describe_syntax_error(const Json::exception& error) {
  std::string_view message = error.what();  // "[json.exception...] parse error at line..."
  message.remove_prefix(message.find("] ") + 2);
  if (!message.ends_with("unexpected '}'; expected string literal")) return std::string(message);
  return fmt::format("{}: JSON allows no comma before '}}'", message.substr(0, message.find(':')));
}

Json parse(std::string_view text) {
  require(text.size() <= kMaxConfigBytes, "it is past the limit of {} bytes", kMaxConfigBytes);
  require(!trim(text).empty(), "it is empty");
  // The parser would take it for the end.
  require(text.find('\0') == std::string_view::npos,
          "it has a NUL byte, as UTF-16 does: save it as UTF-8");
  // JSON allows a key twice, and parsers keep the last. Here that would drop a setting in silence.
  std::vector<std::set<std::string>> keys_by_object;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    using enum Json::parse_event_t;
    require(event != array_start,
            "a value is a list, but must be a string, a number, a boolean or an object");
    require(event != object_start || depth <= kMaxDepth, "objects are nested more than {} deep",
            kMaxDepth);
    if (event == object_start) keys_by_object.emplace_back();
    if (event == object_end) keys_by_object.pop_back();
    if (event == key) {
      const auto name = parsed.get<std::string>();
      require(keys_by_object.back().insert(to_upper(name)).second, "'{}' is given twice", name);
    }
    return true;
  };
  try {
    return Json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    fail("{}", describe_syntax_error(error));
  }
}

Any to_any(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_string()) return json.get<std::string>();
  require(!json.is_null(), "null is not a value: leave the key out");
  if (json.is_number()) {
    const auto number = json.get<double>();
    const bool is_whole = std::abs(number) < 0x1p53 && number == std::trunc(number);
    return is_whole ? Any(static_cast<int64_t>(number)) : Any(json.dump());
  }
  AnyMap map;
  for (const auto& item : json.items())
    map[item.key()] = concerning(item.key(), [&] { return to_any(item.value()); });
  return map;
}

AnyMap to_config(const Json& json) {
  require(json.is_object(), R"(expected an object of device sections, such as {{"CPU": {{...}}}})");
  AnyMap config{{kLoadedConfig, to_any(json)}};
  Config().add_compile_argument(config);  // to report a mistake now, with the file's name
  return config;
}

}  // namespace

AnyMap load_config(const std::filesystem::path& json_text_or_path) {
  const std::string& argument = json_text_or_path.native();
  std::error_code error;
  const bool exists = std::filesystem::exists(json_text_or_path, error);
  if (!exists && argument.find_first_of("{[\n") != std::string::npos) {
    return to_config(concerning("load_config", [&] { return parse(argument); }));
  }
  return concerning(fmt::format("the config file '{}'", argument), [&] {
    require(exists, "there is no such file");
    require(!std::filesystem::is_directory(json_text_or_path, error), "it is a folder");
    std::ifstream file(json_text_or_path, std::ios::binary);
    require(file.is_open(), "it cannot be read");
    std::string text(kMaxConfigBytes + 1, '\0');
    text.resize(file.read(text.data(), std::ssize(text)).gcount());
    return to_config(parse(text));
  });
}

}  // namespace ferrule
