#include "formats/onnx/openvino/layers.hpp"

#include <map>

#include "base/text.hpp"
#include "formats/onnx/catalog.hpp"

namespace ferrule::onnx::openvino {

extern const Family kArithmeticLayers, kAttentionLayers, kDetectionLayers, kIndexingLayers,
    kInterpolatingLayers, kNormalizingLayers, kPrecisionLayers, kPriorBoxLayers, kRearrangingLayers,
    kRecurrentLayers, kReducingLayers, kShapingLayers, kSpectralLayers, kWindowLayers;

namespace {

// The layers that are ONNX operators, attributes and all.
constexpr std::string_view kSameAsOnnx[] = {
    "Abs",     "Acos",       "Acosh",    "Asin",  "Asinh", "Atan", "Atanh", "Concat",
    "Cos",     "Cosh",       "Einsum",   "Elu",   "Equal", "Erf",  "Exp",   "GatherElements",
    "Greater", "GridSample", "Identity", "IsInf", "IsNaN", "Less", "Log",   "Mish",
    "Relu",    "Sigmoid",    "Sign",     "Sin",   "Sinh",  "Sqrt", "Tan",   "Tanh"};

// The same under other names.
constexpr std::pair<std::string_view, std::string_view> kRenamedFromOnnx[] = {
    {"Assign", "Identity"},   {"ConvertLike", "CastLike"},
    {"FloorMod", "Mod"},      {"GreaterEqual", "GreaterOrEqual"},
    {"HSwish", "HardSwish"},  {"LessEqual", "LessOrEqual"},
    {"LogicalAnd", "And"},    {"LogicalNot", "Not"},
    {"LogicalOr", "Or"},      {"LogicalXor", "Xor"},
    {"Negative", "Neg"},      {"ReLU", "Relu"},
    {"Select", "Where"},      {"SoftPlus", "Softplus"},
    {"SoftSign", "Softsign"}, {"Xor", "Xor"},
};

}  // namespace

const Lowering* find_layer(std::string_view type) {
  // Never destroyed, so that it needs no place in the order of exit.
  static const auto& layers = *[] {
    auto* all = new std::map<std::string_view, Lowering>();
    for (const std::string_view name : kSameAsOnnx) all->emplace(name, catalog().at(name));
    for (const auto& [name, in_onnx] : kRenamedFromOnnx) all->emplace(name, catalog().at(in_onnx));
    for (const Family family :
         {kArithmeticLayers, kAttentionLayers, kDetectionLayers, kIndexingLayers,
          kInterpolatingLayers, kNormalizingLayers, kPrecisionLayers, kPriorBoxLayers,
          kRearrangingLayers, kRecurrentLayers, kReducingLayers, kShapingLayers, kSpectralLayers,
          kWindowLayers}) {
      for (const Lowering& lowering : family) all->emplace(lowering.op_type, lowering);
    }
    return all;
  }();
  const auto found = layers.find(type);
  return found == layers.end() ? nullptr : &found->second;
}

std::optional<element::Type> find_type_named(std::string_view name) {
  std::string wanted = to_upper(name);
  if (wanted.starts_with("FP")) wanted.erase(1, 1);
  if (wanted == "BOOL") return element::boolean;
  constexpr auto names = spellings(element::f32);
  const auto* found = std::ranges::find(names, wanted, to_upper);
  if (found == names.end()) return std::nullopt;
  return static_cast<element::Type>(found - names.begin());
}

element::Type type_named(std::string_view name) {
  if (const auto type = find_type_named(name)) return *type;
  fail("the element type '{}' is not supported", name);
}

}  // namespace ferrule::onnx::openvino
