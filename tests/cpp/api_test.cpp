#include <thread>

#include "errors.hpp"
#include "small_models.hpp"

namespace ferrule::testing {
namespace {

InferRequest request_for(const ModelBuilder& builder, const AnyMap& config = {}) {
  return compile(builder, config).create_infer_request();
}

Floats infer(InferRequest& request, const Tensor& input) {
  request.set_input_tensor(0, input);
  request.infer();
  return result_of(request);
}

TEST(Model, InfersItsOutputsAgainWhenReshaped) {
  const auto model = swapper().build();
  EXPECT_EQ(model->output().get_partial_shape().to_string(), "[batch,2]");
  model->reshape({7, 2});
  EXPECT_EQ(model->output("y").get_shape(), (Shape{7, 2}));
  EXPECT_ERROR(model->reshape({7, 3}), "node 'swap' (MatMul)");
  EXPECT_EQ(model->input().get_shape(), (Shape{7, 2}));
}

TEST(Model, WhoseRankDependsOnItsShapesHasOneOnceTheyAreFixed) {
  ModelBuilder builder = swapper();
  builder.nodes[0].op_type = "Squeeze";
  const auto model = builder.build();
  EXPECT_FALSE(Core().compile_model(model).output().get_partial_shape().has_rank());
  model->reshape({1, 2});
  EXPECT_EQ(Core().compile_model(model).output().get_shape(), Shape{2});
}

TEST(Model, CanEndAtAnyValue) {
  const auto model = swapper().build();
  EXPECT_ERROR(model->select_outputs({"z"}), "no value 'z'");
  model->select_outputs({"product", "x", "w", "y"});
  InferRequest request = Core().compile_model(model).create_infer_request();
  EXPECT_EQ(infer(request, rows({1, -2})), (Floats{-2, 1}));
  EXPECT_EQ(to_vector<float>(request.get_tensor("w")), (Floats{0, 1, 1, 0}));
  EXPECT_EQ(to_vector<float>(request.get_output_tensor(1)), (Floats{1, -2}));
  EXPECT_EQ(to_vector<float>(request.get_tensor("y")), (Floats{0, 1}));
}

TEST(InferRequest, WritesIntoTheCallersBuffer) {
  InferRequest request = request_for(swapper());
  Floats buffer(4, 9);
  request.set_output_tensor({element::f32, {2, 2}, buffer.data()});
  infer(request, rows({1, 2}));
  EXPECT_EQ(buffer, (Floats{2, 1, 9, 9}));
  EXPECT_ERROR(infer(request, rows(Floats(6))), "output 'y': the shape [3,2] needs 24 bytes");
}

TEST(InferRequest, ReadsAndWritesStridedTensors) {
  InferRequest request = request_for(swapper());
  Floats input{1, 2, 3, 4}, output(4);
  request.set_output_tensor({element::f32, {2, 2}, output.data(), {4, 8}});
  infer(request, {element::f32, {2, 2}, input.data(), {4, 8}});
  EXPECT_EQ(output, (Floats{3, 4, 1, 2}));
}

TEST(InferRequest, AsksTheAllocatorOnceItKnowsTheShape) {
  InferRequest request = request_for(swapper());
  Tensor given;
  request.set_output_allocator(
      [&](size_t, element::Type type, const Shape& shape) { return given = Tensor(type, shape); });
  infer(request, rows({1, 2, 3, 4}));
  EXPECT_EQ(to_vector<float>(given), (Floats{2, 1, 4, 3}));
}

TEST(InferRequest, TakesItsOwnOutputAsInputEvenAsItGrows) {
  ModelBuilder builder = swapper();
  builder.nodes[0] = {"Concat", {"product", "x"}, {"y"}, {{"axis", int64_t{0}}}};
  InferRequest request = request_for(builder);
  infer(request, rows({1, 2}));
  EXPECT_EQ(infer(request, request.get_output_tensor()), (Floats{1, 2, 2, 1, 2, 1, 1, 2}));
}

TEST(InferRequest, NamesABadInputAndCarriesOn) {
  InferRequest request = request_for(swapper());
  EXPECT_ERROR(request.infer(), "input 'x' is missing");
  EXPECT_ERROR(request.set_tensor("z", rows({1, 2})), "no input 'z'; its inputs are: x");
  EXPECT_ERROR(infer(request, Tensor(element::f32, {2})), "the rank is 1, not 2");
  EXPECT_ERROR(infer(request, Tensor(element::f32, {1, 3})), "dimension 1 is 3, not 2");
  EXPECT_ERROR(infer(request, Tensor(element::i64, {1, 2})), "expects f32, but got i64");
  EXPECT_EQ(infer(request, rows({1, 2})), (Floats{2, 1}));
}

TEST(InferRequest, StopsWhenCancelledAndCarriesOn) {
  InferRequest request = request_for(swapper());
  request.set_output_allocator([&](size_t, element::Type type, const Shape& shape) {
    EXPECT_ERROR(request.infer(), "busy");
    request.cancel();
    return Tensor(type, shape);
  });
  EXPECT_ERROR(infer(request, rows({1, 2})), "cancelled");
  request.set_output_allocator({});
  EXPECT_EQ(infer(request, rows({1, 2})), (Floats{2, 1}));
}

TEST(InferRequest, ProfilesFusedNodesUnderTheMainOnesName) {
  InferRequest request = request_for(swapper(), {{"PERF_COUNT", true}});
  infer(request, rows(Floats(6)));
  const std::vector<ProfilingInfo> steps = request.get_profiling_info();
  ASSERT_EQ(steps.size(), 1);
  EXPECT_EQ(steps[0].node_name, "swap");
  EXPECT_EQ(steps[0].flops, 2 * 3 * 2 * 2);
}

TEST(CompiledModel, FollowsShapesThatDependOnData) {
  ModelBuilder builder = swapper();
  builder.outputs = {{"z", element::f32, PartialShape::dynamic()}};
  builder.nodes.insert(builder.nodes.end(), {{"NonZero", {"y"}, {"places"}},
                                             {"Transpose", {"places"}, {"pairs"}},
                                             {"GatherND", {"product", "pairs"}, {"z"}}});
  InferRequest request = request_for(builder);
  EXPECT_EQ(infer(request, rows({1, -2, 3, 4})), (Floats{1, 4, 3}));
  EXPECT_EQ(infer(request, rows({-1, -2, -3, -4})), Floats());
  EXPECT_EQ(infer(request, rows({5, 6, -3, 7})), (Floats{6, 5, 7}));
}

TEST(CompiledModel, ServesManyThreadsWithMoreShapesThanItRemembers) {
  const CompiledModel compiled = compile(swapper(), {num_streams(2)});
  std::vector<std::jthread> threads(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      InferRequest request = compiled.create_infer_request();
      for (size_t batch = 1; batch < 300; ++batch) {
        const Floats same(2 * batch * 20, static_cast<float>(thread));
        ASSERT_EQ(infer(request, rows(same)), same);
      }
    });
  }
}

}  // namespace
}  // namespace ferrule::testing
