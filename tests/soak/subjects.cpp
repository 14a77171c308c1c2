#include "subjects.hpp"

#include <algorithm>
#include <cmath>

// Each model has weights of 64 KiB or more, which give up their pages once they are packed.
namespace ferrule::soak {
namespace {

using Integers = std::vector<int64_t>;

constexpr int64_t kWidth = 128;
// More than the 128 plans that a model keeps.
constexpr int64_t kShapes = 150;

template <class T>
Tensor filled(const Shape& shape, const auto& next) {
  const Tensor tensor(element::from<T>(), shape);
  std::generate_n(tensor.data<T>(), tensor.get_size(), next);
  return tensor;
}

Tensor reals(Dice& dice, const Shape& shape, float bound = 1) {
  return filled<float>(shape, [&] { return bound * (float(dice.below(2001)) / 1000 - 1); });
}

Tensor bytes(Dice& dice, const Shape& shape) {
  return filled<uint8_t>(shape, [&] { return dice.below(256); });
}

template <class T>
Tensor scalar(T value) {
  return filled<T>({}, [=] { return value; });
}

Tensor integers(const Integers& values) {
  auto next = values.begin();
  return filled<int64_t>({std::ssize(values)}, [&] { return *next++; });
}

Port open_port(const char* name, element::Type type, size_t rank) {
  return {name, type, std::vector<Dimension>(rank)};
}

std::vector<Port> results(std::initializer_list<const char*> names) {
  std::vector<Port> ports;
  for (const char* name : names) ports.emplace_back(name, element::f32, PartialShape::dynamic());
  return ports;
}

std::shared_ptr<Model> make_convolutional() {
  Dice dice(1);
  ModelBuilder model;
  model.inputs = {open_port("x", element::f32, 4)};
  model.outputs = results({"y"});
  model.weights = {{"wide", reals(dice, {64, 32, 3, 3}, 0.1F)},
                   {"bias", reals(dice, {64})},
                   {"depthwise", reals(dice, {64, 1, 3, 3})},
                   {"narrow", reals(dice, {16, 64, 1, 1}, 0.1F)}};
  const Integers pads{1, 1, 1, 1};
  model.nodes = {{"Conv", {"x", "wide", "bias"}, {"a"}, {{"pads", pads}}},
                 {"Relu", {"a"}, {"b"}},
                 {"Conv", {"b", "depthwise"}, {"c"}, {{"pads", pads}, {"group", int64_t{64}}}},
                 {"Conv", {"c", "narrow"}, {"y"}}};
  return std::move(model).build();
}

std::shared_ptr<Model> make_decoder() {
  Dice dice(2);
  ModelBuilder model;
  const PartialShape cache{1, 4, Dimension(), kWidth / 4};
  model.inputs = {{"tokens", element::i64, {1, Dimension()}},
                  {"past_keys", element::f32, cache},
                  {"past_values", element::f32, cache}};
  model.outputs = results({"y", "keys", "values"});
  model.weights = {{"table", reals(dice, {200, kWidth})},
                   {"heads", integers({1, -1, 4, kWidth / 4})}};
  model.nodes = {{"Gather", {"table", "tokens"}, {"x"}}};
  for (const std::string name : {"q", "k", "v"}) {
    model.weights["w" + name] = reals(dice, {kWidth, kWidth}, 0.1F);
    model.nodes.insert(model.nodes.end(),
                       {{"MatMul", {"x", "w" + name}, {name + "1"}},
                        {"Reshape", {name + "1", "heads"}, {name + "2"}},
                        {"Transpose", {name + "2"}, {name}, {{"perm", Integers{0, 2, 1, 3}}}}});
  }
  model.nodes.insert(model.nodes.end(),
                     {{"Concat", {"past_keys", "k"}, {"keys"}, {{"axis", int64_t{2}}}},
                      {"Concat", {"past_values", "v"}, {"values"}, {{"axis", int64_t{2}}}},
                      {"Transpose", {"keys"}, {"turned"}, {{"perm", Integers{0, 1, 3, 2}}}},
                      {"MatMul", {"q", "turned"}, {"scores"}},
                      {"Softmax", {"scores"}, {"weights"}},
                      {"MatMul", {"weights", "values"}, {"y"}}});
  return std::move(model).build();
}

// It turns `turns[0]` times. One branch then gives a shape that depends on the data.
std::shared_ptr<Model> make_looping() {
  const auto subgraph = [](std::vector<Port> inputs, std::vector<Port> outputs,
                           std::vector<OnnxNode> nodes) {
    return std::make_shared<const ModelBuilder>(ModelBuilder{
        .inputs = std::move(inputs), .outputs = std::move(outputs), .nodes = std::move(nodes)});
  };
  const Port goes_on = open_port("goes_on", element::boolean, 0);
  const auto body =
      subgraph({open_port("turn", element::i64, 0), goes_on, open_port("h", element::f32, 2)},
               {goes_on, open_port("next", element::f32, 2)},
               {{"MatMul", {"h", "w"}, {"product"}}, {"Tanh", {"product"}, {"next"}}});
  const auto positives = subgraph({}, results({"kept"}),
                                  {{"Relu", {"x"}, {"rectified"}},
                                   {"NonZero", {"rectified"}, {"places"}},
                                   {"Cast", {"places"}, {"kept"}, {{"to", int64_t{1}}}}});
  const auto negation = subgraph({}, results({"negated"}), {{"Neg", {"x"}, {"negated"}}});
  Dice dice(3);
  ModelBuilder model;
  model.inputs = {open_port("turns", element::i64, 1), open_port("x", element::f32, 2)};
  model.outputs = results({"y", "z"});
  model.weights = {{"w", reals(dice, {kWidth, kWidth}, 0.1F)},
                   {"zero", scalar<int64_t>(0)},
                   {"two", scalar<int64_t>(2)}};
  model.nodes = {
      {"Gather", {"turns", "zero"}, {"count"}},
      {"Loop", {"count", "", "x"}, {"y"}, {{"body", body}}},
      {"Greater", {"count", "two"}, {"is_long"}},
      {"If", {"is_long"}, {"z"}, {{"then_branch", positives}, {"else_branch", negation}}}};
  return std::move(model).build();
}

// y = tanh((total + x) w), which becomes the total.
constexpr const char* kStatefulIr = R"(<net version="11"><layers>
  <layer id="0" name="x" type="Parameter" version="opset1">
    <data shape="?,128" element_type="f32"/><output><port id="0" names="x"/></output></layer>
  <layer id="1" name="start" type="Const" version="opset1">
    <data shape="2,128" element_type="f32" offset="0" size="1024"/>
    <output><port id="0"/></output></layer>
  <layer id="2" name="w" type="Const" version="opset1">
    <data shape="128,128" element_type="f32" offset="1024" size="65536"/>
    <output><port id="0"/></output></layer>
  <layer id="3" name="read" type="ReadValue" version="opset3"><data variable_id="total"/>
    <input><port id="0"/></input>
    <output><port id="1" precision="FP32"><dim>2</dim><dim>128</dim></port></output></layer>
  <layer id="4" name="sum" type="Add" version="opset1">
    <input><port id="0"/><port id="1"/></input><output><port id="2"/></output></layer>
  <layer id="5" name="product" type="MatMul" version="opset1">
    <input><port id="0"/><port id="1"/></input><output><port id="2"/></output></layer>
  <layer id="6" name="tanh" type="Tanh" version="opset1">
    <input><port id="0"/></input><output><port id="1" names="y"/></output></layer>
  <layer id="7" name="write" type="Assign" version="opset3"><data variable_id="total"/>
    <input><port id="0"/></input></layer>
  <layer id="8" name="result" type="Result" version="opset1"><input><port id="0"/></input></layer>
</layers><edges>
  <edge from-layer="1" from-port="0" to-layer="3" to-port="0"/>
  <edge from-layer="3" from-port="1" to-layer="4" to-port="0"/>
  <edge from-layer="0" from-port="0" to-layer="4" to-port="1"/>
  <edge from-layer="4" from-port="2" to-layer="5" to-port="0"/>
  <edge from-layer="2" from-port="0" to-layer="5" to-port="1"/>
  <edge from-layer="5" from-port="2" to-layer="6" to-port="0"/>
  <edge from-layer="6" from-port="1" to-layer="7" to-port="0"/>
  <edge from-layer="6" from-port="1" to-layer="8" to-port="0"/>
</edges></net>)";

std::shared_ptr<Model> make_stateful() {
  Dice dice(4);
  return Core().read_model(kStatefulIr, reals(dice, {2 + kWidth, kWidth}, 0.1F));
}

// Products of bytes, and of weights of four bits.
std::shared_ptr<Model> make_quantized() {
  constexpr int64_t depth = 2 * kWidth, columns = 4 * kWidth, block = 32;
  Dice dice(5);
  ModelBuilder model;
  model.metadata.opsets["com.microsoft"] = 1;
  model.inputs = {open_port("x", element::u8, 2)};
  model.outputs = results({"y", "z"});
  model.weights = {{"w", bytes(dice, {depth, depth})},
                   {"codes", bytes(dice, {columns, depth / block, block / 2})},
                   {"scales", reals(dice, {columns * depth / block})},
                   {"step", scalar(1.0F / 128)},
                   {"wide_step", scalar(0.125F)},
                   {"zero", scalar<uint8_t>(128)}};
  model.nodes = {
      {"QLinearMatMul", {"x", "step", "zero", "w", "step", "zero", "wide_step", "zero"}, {"q"}},
      {"DequantizeLinear", {"q", "wide_step", "zero"}, {"y"}},
      {.op_type = "MatMulNBits",
       .inputs = {"y", "codes", "scales"},
       .outputs = {"z"},
       .attributes = {{"K", depth}, {"N", columns}, {"bits", int64_t{4}}, {"block_size", block}},
       .domain = "com.microsoft"}};
  return std::move(model).build();
}

Tensor dense_copy(const Tensor& tensor) {
  const Tensor copy(tensor.get_element_type(), tensor.get_shape());
  tensor.copy_to(copy);
  return copy;
}

void find_answers(Subject& subject) {
  const CompiledModel alone = Core().compile_model(subject.make(), "CPU", inference_num_threads(1));
  for (Dialogue& dialogue : subject.dialogues) {
    InferRequest request = alone.create_infer_request();
    const Turn* last = nullptr;
    for (Turn& turn : dialogue) {
      // Copies, so that no cache grows in place.
      for (size_t i = 0; i < turn.inputs.size(); ++i)
        request.set_input_tensor(i, turn.inputs[i] ? turn.inputs[i] : last->expected[i]);
      request.infer();
      for (size_t i = 0; i < alone.outputs().size(); ++i)
        turn.expected.push_back(dense_copy(request.get_output_tensor(i)));
      last = &turn;
    }
  }
}

}  // namespace

Subject convolutional() {
  Dice dice(6);
  Subject subject{"convolutional", make_convolutional, {}, reals(dice, {1, 5, 4, 4})};
  for (int64_t i = 0; i < kShapes; ++i)
    subject.dialogues.push_back({{{reals(dice, {1 + i % 2, 32, 1 + i / 2 % 9, 1 + i / 18})}}});
  return subject;
}

Subject decoder() {
  Dice dice(7);
  const auto tokens = [&](int64_t count) {
    return filled<int64_t>({1, count}, [&] { return dice.below(200); });
  };
  Subject subject{"decoder", make_decoder, {}, filled<int64_t>({1, 1}, [] { return 200; })};
  const Tensor no_past(element::f32, {1, 4, 0, kWidth / 4});
  for (int64_t prompt = 1; prompt < 25; ++prompt) {
    Dialogue& dialogue =
        subject.dialogues.emplace_back(1, Turn{{tokens(prompt), no_past, no_past}});
    while (dialogue.size() < 8) dialogue.push_back({{tokens(dice.one_in(6) ? 2 : 1), {}, {}}});
  }
  return subject;
}

Subject looping() {
  Dice dice(8);
  Subject subject{"looping", make_looping, {}, integers({}), integers({INT64_MAX})};
  for (int64_t i = 0; i < kShapes; ++i)
    subject.dialogues.push_back({{{integers({i % 5}), reals(dice, {1 + i % 7, kWidth})}}});
  return subject;
}

Subject stateful() {
  Dice dice(9);
  Subject subject{"stateful", make_stateful, std::vector<Dialogue>(20), reals(dice, {3, kWidth})};
  for (Dialogue& dialogue : subject.dialogues) {
    while (dialogue.size() < 4) dialogue.push_back({{reals(dice, {1 + dice.below(2), kWidth})}});
  }
  return subject;
}

Subject quantized() {
  Dice dice(10);
  Subject subject{"quantized", make_quantized, {}, bytes(dice, {1, 7})};
  for (int64_t i = 0; i < 24; ++i)
    subject.dialogues.push_back({{{bytes(dice, {1 + i % 12, 2 * kWidth})}}});
  return subject;
}

std::vector<Subject> make_subjects() {
  std::vector subjects{convolutional(), decoder(), looping(), stateful(), quantized()};
  std::ranges::for_each(subjects, find_answers);
  return subjects;
}

void set_inputs(InferRequest& request, const Turn& turn) {
  for (size_t i = 0; i < turn.inputs.size(); ++i)
    request.set_input_tensor(i, turn.inputs[i] ? turn.inputs[i] : request.get_output_tensor(i));
}

bool has_answered(InferRequest& request, const Turn& turn) {
  for (size_t i = 0; i < turn.expected.size(); ++i) {
    const Tensor found = dense_copy(request.get_output_tensor(i));
    if (found.get_shape() != turn.expected[i].get_shape()) return false;
    const float *actual = found.data<float>(), *expected = turn.expected[i].data<float>();
    const size_t size = found.get_size();
    float largest = 0;
    for (size_t k = 0; k < size; ++k) largest = std::max(largest, std::abs(expected[k]));
    for (size_t k = 0; k < size; ++k) {
      if (!(std::abs(actual[k] - expected[k]) <= 1e-4F * largest)) return false;
    }
  }
  return true;
}

}  // namespace ferrule::soak
