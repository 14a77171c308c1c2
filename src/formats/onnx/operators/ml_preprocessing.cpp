#include <cmath>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/ml_idioms.hpp"
#include "ops/index_of.hpp"
#include "ops/spread.hpp"

namespace ferrule::onnx {
namespace {

using Strangers = ops::IndexOf::Strangers;

// One number for all the features, or one for each, and then `x` is held to having as many.
Value per_feature(const Tensor& numbers, Value& x) {
  const Value vector = cast(x.graph().add_constant(numbers), x.type());
  if (vector.shape()[0] == 1) return as_scalar(vector);
  x = with_columns(x, vector.shape()[0].value());
  return vector;
}

Values lower_scaler(NodeContext& node) {
  Value x = as_reals(node.input(0), element::f32);
  for (const auto& [name, kind] :
       {std::pair{"offset", BinaryKind::subtract}, {"scale", BinaryKind::multiply}}) {
    const Tensor numbers = find_vector<Reals>(node, name);
    if (!numbers) continue;
    const Value operand = per_feature(numbers, x);
    x = apply(kind, x, operand);
  }
  return {cast(x, element::f32)};
}

Values lower_normalizer(NodeContext& node) {
  const Value x = as_reals(node.input(0), element::f32);
  const Axes features{resolve_axis(-1, x.rank())};
  enum class Norm : uint8_t { max, l1, l2 };
  const auto norm =
      node.choice<Norm>("norm", {{"MAX", Norm::max}, {"L1", Norm::l1}, {"L2", Norm::l2}});
  const Value divisor = norm == Norm::max  ? reduce(ReduceKind::max, x, features)
                        : norm == Norm::l1 ? reduce(ReduceKind::sum, abs(x), features)
                                           : spread(ops::Spread::Kind::norm, x, features);
  return {cast(x / select(logical_not(divisor), scalar_like(x, 1), divisor), element::f32)};
}

Values lower_imputer(NodeContext& node) {
  Value x = node.input(0);
  const Tensor imputed =
      one_of("imputed values", {find_vector<Reals>(node, "imputed_value_floats"),
                                find_vector<Integers>(node, "imputed_value_int64s")});
  const float real = node.real("replaced_value_float", 0);
  const int64_t integer = node.integer("replaced_value_int64", 0);
  const bool is_real = element::is_real(x.type());
  require(is_real == element::is_real(imputed.get_element_type()),
          "the imputed values are {}, but the input is {}", imputed.get_element_type(), x.type());
  const Value filler = per_feature(imputed, x);
  if (is_real && std::isnan(real)) return {select(equal(x, x), x, filler)};
  const Value is_missing =
      is_real ? equal(x, scalar_like(x, real))
              : equal(cast(x, element::i64), as_scalar(integers(node.graph(), {integer})));
  return {select(is_missing, filler, x)};
}

Values lower_binarizer(NodeContext& node) {
  const Value x = node.input(0), reals = as_reals(x, element::f64);
  return {cast(less(scalar_like(reals, node.real("threshold", 0)), reals), x.type())};
}

Value index_of(Value x, const Tensor& keys, Strangers strangers) {
  const element::Type type = keys.get_element_type();
  require(x.type() == type, "the keys are {}, but the input is {}", type, x.type());
  const bool is_kept = type == element::string || type == element::f32 || type == element::f64;
  const element::Type wide = is_kept ? type : element::is_real(type) ? element::f32 : element::i64;
  return x.graph().add(ops::IndexOf(convert(keys, wide), strangers), {cast(x, wide)});
}

Values lower_one_hot_encoder(NodeContext& node) {
  const Tensor categories = one_of("categories", {find_vector<Integers>(node, "cats_int64s"),
                                                  find_vector<Strings>(node, "cats_strings")});
  Value x = node.input(0);
  if (x.type() != element::string) x = cast(x, element::i64);
  const Value index =
      index_of(x, categories, node.flag("zeros", true) ? Strangers::allowed : Strangers::refused);
  const Value all = integers(node.graph(), all_axes(categories.get_size()));
  return {cast(equal(unsqueeze(index, {x.rank()}), all), element::f32)};
}

// What a key that is not listed maps to, as a vector of one element.
Value default_value(NodeContext& node, element::Type type) {
  // Exporters write these for types other than that of the values, too.
  const Tensor text =
      Tensor::of_strings({1}, {node.find<std::string>("default_string").value_or("_Unused")});
  const Tensor real = make_tensor<float>({1}, {node.real("default_float", -0.0F)});
  const Tensor integer = make_tensor<int64_t>({1}, {node.integer("default_int64", -1)});
  Tensor chosen = node.find<Tensor>("default_tensor").value_or(Tensor());
  if (!chosen) {
    chosen =
        type == element::string ? text : convert(element::is_real(type) ? real : integer, type);
  }
  require(chosen.get_element_type() == type && chosen.get_size() == 1,
          "the default must be one {}, not {} {}", type, chosen.get_element_type(),
          chosen.get_shape());
  return reshape(node.graph().add_constant(chosen), Shape{1});
}

Value translate(NodeContext& node, const Tensor& keys, const Tensor& values) {
  require(keys.get_shape().size() == 1 && keys.get_shape() == values.get_shape(),
          "expected as many values as keys, found {} for {}", values.get_shape(), keys.get_shape());
  const Value table = concat(
      {node.graph().add_constant(values), default_value(node, values.get_element_type())}, 0);
  return take(table, 0, index_of(node.input(0), keys, Strangers::allowed));
}

// In the direction that the input's type calls for.
Value translate_either_way(NodeContext& node, const Strings& strings, const Integers& numbers) {
  const Tensor texts = Tensor::of_strings({std::ssize(strings)}, strings);
  const Tensor codes = make_tensor({std::ssize(numbers)}, numbers);
  return node.input(0).type() == element::string ? translate(node, texts, codes)
                                                 : translate(node, codes, texts);
}

Values lower_category_mapper(NodeContext& node) {
  return {translate_either_way(node, node.get<Strings>("cats_strings"),
                               node.get<Integers>("cats_int64s"))};
}

Values lower_label_encoder(NodeContext& node) {
  if (node.opset() < 2) {
    const auto classes = node.get<Strings>("classes_strings");
    return {translate_either_way(node, classes, all_axes(classes.size()))};
  }
  const auto list = [&](const std::string& name) {
    return one_of(name, {find_vector<Reals>(node, name + "_floats"),
                         find_vector<Integers>(node, name + "_int64s"),
                         find_vector<Strings>(node, name + "_strings"),
                         node.find<Tensor>(name + "_tensor").value_or(Tensor())});
  };
  return {translate(node, list("keys"), list("values"))};
}

Values lower_array_feature_extractor(NodeContext& node) {
  Value x = node.input(0);
  if (x.rank() < 2) x = as_rows(x);
  return {take(x, x.rank() - 1, flattened(node.input(1)))};
}

Values lower_feature_vectorizer(NodeContext& node) {
  const auto widths = node.get<Integers>("inputdimensions");
  Values parts = node.inputs();
  require(widths.size() == parts.size(), "there are {} inputdimensions for {} inputs",
          widths.size(), parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    require(widths[i] >= 0, "an input cannot have {} features", widths[i]);
    Value& x = parts[i];
    x = cast(x.rank() > 2 ? merge_axes(x, 1, x.rank()) : as_rows(x), element::f32);
    if (x.shape()[1] == widths[i]) continue;
    // Each is cut to its width, or filled up with zeros.
    const Value shape = concat({length_of(x, 0), integers(node.graph(), {widths[i]})}, 0);
    x = slice(concat({x, expand(scalar_like(x, 0), shape)}, 1), 1, 0, widths[i]);
  }
  return {concat(parts, 1)};
}

constexpr Lowering kPreprocessingTable[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", lower_array_feature_extractor, Halves::kept},
    {"ai.onnx.ml.Binarizer", lower_binarizer},
    {"ai.onnx.ml.CategoryMapper", lower_category_mapper, Halves::kept},
    {"ai.onnx.ml.FeatureVectorizer", lower_feature_vectorizer, Halves::kept},
    {"ai.onnx.ml.Imputer", lower_imputer},
    {"ai.onnx.ml.LabelEncoder", lower_label_encoder, Halves::kept},
    {"ai.onnx.ml.Normalizer", lower_normalizer},
    {"ai.onnx.ml.OneHotEncoder", lower_one_hot_encoder, Halves::kept},
    {"ai.onnx.ml.Scaler", lower_scaler},
};

}  // namespace

extern constexpr Family kPreprocessingOperators = kPreprocessingTable;

}  // namespace ferrule::onnx
