#include "ferrule/preprocess.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>

#include "numpy_array.hpp"
#include "ports.hpp"
#include "shapes.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;
using namespace preprocess;

// Each call returns a part of its object, or the object itself for the next call.
constexpr auto kChained = nb::rv_policy::reference_internal;

void bind_choices(nb::module_& module) {
  nb::enum_<ColorFormat>(module, "ColorFormat")
      .value("UNDEFINED", ColorFormat::UNDEFINED)
      .value("NV12_SINGLE_PLANE", ColorFormat::NV12_SINGLE_PLANE)
      .value("NV12_TWO_PLANES", ColorFormat::NV12_TWO_PLANES)
      .value("I420_SINGLE_PLANE", ColorFormat::I420_SINGLE_PLANE)
      .value("I420_THREE_PLANES", ColorFormat::I420_THREE_PLANES)
      .value("RGB", ColorFormat::RGB)
      .value("BGR", ColorFormat::BGR)
      .value("GRAY", ColorFormat::GRAY)
      .value("RGBX", ColorFormat::RGBX)
      .value("BGRX", ColorFormat::BGRX);
  nb::enum_<ResizeAlgorithm>(module, "ResizeAlgorithm")
      .value("RESIZE_LINEAR", ResizeAlgorithm::RESIZE_LINEAR)
      .value("RESIZE_CUBIC", ResizeAlgorithm::RESIZE_CUBIC)
      .value("RESIZE_NEAREST", ResizeAlgorithm::RESIZE_NEAREST)
      .value("RESIZE_BILINEAR_PILLOW", ResizeAlgorithm::RESIZE_BILINEAR_PILLOW)
      .value("RESIZE_BICUBIC_PILLOW", ResizeAlgorithm::RESIZE_BICUBIC_PILLOW);
  nb::enum_<PaddingMode>(module, "PaddingMode")
      .value("CONSTANT", PaddingMode::CONSTANT)
      .value("EDGE", PaddingMode::EDGE)
      .value("REFLECT", PaddingMode::REFLECT)
      .value("SYMMETRIC", PaddingMode::SYMMETRIC);
}

void bind_tensor_infos(nb::module_& module) {
  using Input = InputTensorInfo;
  nb::class_<ModelInfo>(module, "ModelInfo", "What the model's own input or output is like.")
      .def("set_layout", &ModelInfo::set_layout, "layout"_a, kChained);
  nb::class_<Input>(module, "InputTensorInfo", "What the caller will feed.")
      .def("set_element_type", &Input::set_element_type, "type"_a, kChained)
      .def("set_layout", &Input::set_layout, "layout"_a, kChained)
      .def(
          "set_shape",
          [](Input& self, const ShapeLike& shape) -> Input& {
            return self.set_shape(to_partial_shape(shape));
          },
          "shape"_a, kChained)
      .def(
          "set_from",
          [](Input& self, const ArrayLike& array) -> Input& {
            return self.set_from(copy_array(array));
          },
          "tensor"_a, kChained, "The element type and the shape.")
      .def("set_spatial_static_shape", &Input::set_spatial_static_shape, "height"_a, "width"_a,
           kChained)
      .def("set_spatial_dynamic_shape", &Input::set_spatial_dynamic_shape, kChained)
      .def("set_color_format", &Input::set_color_format, "format"_a, "sub_names"_a = nb::tuple(),
           kChained);
  nb::class_<OutputTensorInfo>(module, "OutputTensorInfo", "What the caller will receive.")
      .def("set_element_type", &OutputTensorInfo::set_element_type, "type"_a, kChained)
      .def("set_layout", &OutputTensorInfo::set_layout, "layout"_a, kChained);
}

template <class Steps>
void bind_conversions(nb::class_<Steps>& steps) {
  steps.def("convert_element_type", &Steps::convert_element_type, "type"_a = nb::none(), kChained)
      .def("convert_layout", nb::overload_cast<const Layout&>(&Steps::convert_layout),
           "dst_layout"_a.sig("...") = "", kChained)
      .def("convert_layout",
           nb::overload_cast<const std::vector<uint64_t>&>(&Steps::convert_layout), "dims"_a,
           kChained)
      .def("clamp", &Steps::clamp, "min_value"_a, "max_value"_a, kChained);
}

void bind_steps(nb::module_& module) {
  using Steps = PreProcessSteps;
  using Values = const std::vector<float>&;
  nb::class_<Steps> before(module, "PreProcessSteps", "They run in order.");
  bind_conversions(before);
  before.def("convert_color", &Steps::convert_color, "dst_format"_a, kChained)
      .def("reverse_channels", &Steps::reverse_channels, kChained)
      .def("mean", nb::overload_cast<Values>(&Steps::mean), "values"_a, kChained)
      .def("mean", nb::overload_cast<float>(&Steps::mean), "value"_a, kChained, "Subtracts it.")
      .def("scale", nb::overload_cast<Values>(&Steps::scale), "values"_a, kChained)
      .def("scale", nb::overload_cast<float>(&Steps::scale), "value"_a, kChained, "Divides by it.")
      .def("resize", nb::overload_cast<ResizeAlgorithm>(&Steps::resize), "alg"_a, kChained)
      .def("resize", nb::overload_cast<ResizeAlgorithm, int64_t, int64_t>(&Steps::resize), "alg"_a,
           "dst_height"_a, "dst_width"_a, kChained)
      .def("crop", &Steps::crop, "begin"_a, "end"_a, kChained)
      .def("pad", &Steps::pad, "pads_begin"_a, "pads_end"_a, "value"_a, "mode"_a, kChained);
  nb::class_<PostProcessSteps> after(module, "PostProcessSteps", "They run in order.");
  bind_conversions(after);
}

void bind_processor(nb::module_& module) {
  using Self = PrePostProcessor;
  nb::class_<InputInfo>(module, "InputInfo")
      .def("tensor", &InputInfo::tensor, kChained)
      .def("preprocess", &InputInfo::preprocess, kChained)
      .def("model", &InputInfo::model, kChained);
  nb::class_<OutputInfo>(module, "OutputInfo")
      .def("model", &OutputInfo::model, kChained)
      .def("postprocess", &OutputInfo::postprocess, kChained)
      .def("tensor", &OutputInfo::tensor, kChained);
  nb::class_<Self>(module, "PrePostProcessor", "Adds steps before and after a model.")
      .def(nb::init<std::shared_ptr<Model>>(), "model"_a)
      .def("input", nb::overload_cast<>(&Self::input), kChained)
      .def("input", nb::overload_cast<const std::string&>(&Self::input), "tensor_name"_a, kChained)
      .def("input", nb::overload_cast<size_t>(&Self::input), "input_index"_a, kChained)
      .def("output", nb::overload_cast<>(&Self::output), kChained)
      .def("output", nb::overload_cast<const std::string&>(&Self::output), "tensor_name"_a,
           kChained)
      .def("output", nb::overload_cast<size_t>(&Self::output), "output_index"_a, kChained)
      .def("build", &Self::build, "Adds the steps to the model itself, and returns it.")
      .def("__str__", &Self::to_string);
}

}  // namespace

void bind_preprocess(nb::module_& module) {
  bind_choices(module);
  bind_tensor_infos(module);
  bind_steps(module);
  bind_processor(module);
}

}  // namespace ferrule::python
