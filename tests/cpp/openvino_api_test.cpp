// A program as it is written for OpenVINO. The Python tests compare the two packages.
#include <gmock/gmock.h>

#include <vector>

#include "ferrule/ferrule.hpp"

namespace ov = ferrule;

namespace {

std::shared_ptr<ov::Model> negating_image_model() {
  const ov::PartialShape shape("[1,3,1,2]");
  return ov::ModelBuilder{.inputs = {ov::Port("x", ov::element::f32, shape)},
                          .outputs = {ov::Port("y", ov::element::f32, shape)},
                          .nodes = {{"Neg", {"x"}, {"y"}}}}
      .build();
}

TEST(OpenVinoApi, ARegionOfAFrameGoesThroughPreprocessing) {
  std::vector<uint8_t> frame{0, 0, 0, 11, 21, 31, 13, 23, 33};
  const ov::Tensor region(ov::Tensor(ov::element::u8, {1, 1, 3, 3}, frame.data()), {0, 0, 1, 0},
                          {1, 1, 3, 3});

  ov::preprocess::PrePostProcessor steps(negating_image_model());
  steps.input()
      .tensor()
      .set_element_type(ov::element::u8)
      .set_layout("NHWC")
      .set_color_format(ov::preprocess::ColorFormat::BGR);
  steps.input()
      .preprocess()
      .convert_element_type(ov::element::f32)
      .convert_color(ov::preprocess::ColorFormat::RGB)
      .mean({1, 3, 5})
      .scale(2);
  steps.input().model().set_layout("NCHW");
  steps.output().tensor().set_element_type(ov::element::i32);

  ov::InferRequest request = ov::Core().compile_model(steps.build(), "CPU").create_infer_request();
  request.set_input_tensor(region);
  request.infer();
  const ov::Tensor y = request.get_output_tensor();
  const int32_t* first = y.data<int32_t>();
  EXPECT_THAT(std::vector(first, first + ov::shape_size(y.get_shape())),
              testing::ElementsAre(-15, -16, -9, -10, -3, -4));
}

TEST(OpenVinoApi, ACloneChangesAlone) {
  const auto model = negating_image_model();
  const auto clone = model->clone();
  clone->set_layout(clone->input(), "N...");
  clone->set_rt_info(7, {"outer", "inner"});
  ov::set_batch(clone, 4);
  EXPECT_EQ(ov::get_batch(clone), 4);
  EXPECT_EQ(clone->get_rt_info<int>("outer", "inner"), 7);
  EXPECT_TRUE(model->get_rt_info().empty());

  model->reshape(std::map<ov::Port, ov::PartialShape>{{model->input(), {2, 3, 1, 2}}});
  EXPECT_EQ(model->output().get_shape(), ov::Shape({2, 3, 1, 2}));
  EXPECT_EQ(clone->output().get_shape(), ov::Shape({4, 3, 1, 2}));
}

}  // namespace
