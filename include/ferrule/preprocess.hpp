#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/export.hpp"
#include "ferrule/layout.hpp"
#include "ferrule/model.hpp"
#include "ferrule/tensor.hpp"

// Steps before a model's inputs and after its outputs, which become part of the model. Each call
// only takes a note, and `PrePostProcessor::build` checks them.
namespace ferrule::preprocess {

enum class ColorFormat : uint8_t {
  UNDEFINED,
  NV12_SINGLE_PLANE,
  NV12_TWO_PLANES,
  I420_SINGLE_PLANE,
  I420_THREE_PLANES,
  RGB,
  BGR,
  GRAY,
  RGBX,
  BGRX,
};

/// Pillow's filters widen when they shrink an image, and so do not alias.
enum class ResizeAlgorithm : uint8_t {
  RESIZE_LINEAR,
  RESIZE_CUBIC,
  RESIZE_NEAREST,
  RESIZE_BILINEAR_PILLOW,
  RESIZE_BICUBIC_PILLOW,
};

enum class PaddingMode : uint8_t { CONSTANT, EDGE, REFLECT, SYMMETRIC };

class Flow;

/// What has been asked for one input or output.
struct Notes {
  struct Step {
    std::string description;
    std::function<void(Flow&)> apply;
    /// Empty unless the step is a transposition by numbers.
    std::vector<uint64_t> permutation = {};
  };

  // Of the caller's tensor.
  std::optional<element::Type> type;
  Layout layout;
  std::optional<PartialShape> shape;
  std::optional<std::pair<Dimension, Dimension>> height_and_width;
  ColorFormat color = ColorFormat::UNDEFINED;
  std::vector<std::string> plane_names;

  std::vector<Step> steps;
  Layout model_layout;
};

/// What the model's own input or output is like.
class ModelInfo {
 public:
  explicit ModelInfo(Notes& notes) : notes_(notes) {}
  ModelInfo& set_layout(const Layout& layout) {
    notes_.model_layout = layout;
    return *this;
  }

 private:
  Notes& notes_;
};

/// What the caller will feed. What is left unsaid is as the model has it.
class FERRULE_API InputTensorInfo {
 public:
  explicit InputTensorInfo(Notes& notes) : notes_(notes) {}

  InputTensorInfo& set_element_type(element::Type type);
  InputTensorInfo& set_layout(const Layout& layout);
  InputTensorInfo& set_shape(const PartialShape& shape);
  /// The element type and the shape.
  InputTensorInfo& set_from(const Tensor& tensor);
  InputTensorInfo& set_spatial_static_shape(int64_t height, int64_t width);
  InputTensorInfo& set_spatial_dynamic_shape();
  /// Each of several planes becomes an input, named "INPUT/PLANE".
  InputTensorInfo& set_color_format(ColorFormat format,
                                    const std::vector<std::string>& plane_names = {});

 private:
  Notes& notes_;
};

/// They run in order. The element type and the layout then become the model's, if they differ.
class FERRULE_API PreProcessSteps {
 public:
  explicit PreProcessSteps(Notes& notes) : notes_(notes) {}

  /// To the model's type, unless one is given.
  PreProcessSteps& convert_element_type(std::optional<element::Type> type = {});
  /// To the model's layout, unless one is given.
  PreProcessSteps& convert_layout(const Layout& layout = {});
  /// Axis `i` of the result is axis `order[i]` of the data.
  PreProcessSteps& convert_layout(const std::vector<uint64_t>& order);
  PreProcessSteps& convert_color(ColorFormat format);
  PreProcessSteps& reverse_channels();
  /// Subtracts one value, or one for each channel.
  PreProcessSteps& mean(const std::vector<float>& values);
  PreProcessSteps& mean(float value) { return mean(std::vector{value}); }
  /// Divides by them.
  PreProcessSteps& scale(const std::vector<float>& values);
  PreProcessSteps& scale(float value) { return scale(std::vector{value}); }
  PreProcessSteps& clamp(double least, double most);
  /// To the model's height and width.
  PreProcessSteps& resize(ResizeAlgorithm algorithm);
  PreProcessSteps& resize(ResizeAlgorithm algorithm, int64_t height, int64_t width);
  /// A position for each axis. A negative one counts from the end.
  PreProcessSteps& crop(const std::vector<int64_t>& begin, const std::vector<int64_t>& end);
  PreProcessSteps& pad(const std::vector<int64_t>& before, const std::vector<int64_t>& after,
                       float value, PaddingMode mode);

 private:
  PreProcessSteps& add(std::string description, std::function<void(Flow&)> apply);

  Notes& notes_;
};

/// What the caller will receive.
class FERRULE_API OutputTensorInfo {
 public:
  explicit OutputTensorInfo(Notes& notes) : notes_(notes) {}

  OutputTensorInfo& set_element_type(element::Type type);
  OutputTensorInfo& set_layout(const Layout& layout);

 private:
  Notes& notes_;
};

/// As for an input, but they lead to the caller's type and layout.
class FERRULE_API PostProcessSteps {
 public:
  explicit PostProcessSteps(Notes& notes) : steps_(notes) {}

  PostProcessSteps& convert_element_type(std::optional<element::Type> type = {});
  PostProcessSteps& convert_layout(const Layout& layout = {});
  PostProcessSteps& convert_layout(const std::vector<uint64_t>& order);
  PostProcessSteps& clamp(double least, double most);

 private:
  PreProcessSteps steps_;
};

class InputInfo {
 public:
  InputInfo() = default;
  InputInfo(const InputInfo&) = delete;
  InputInfo& operator=(const InputInfo&) = delete;

  InputTensorInfo& tensor() { return tensor_; }
  PreProcessSteps& preprocess() { return steps_; }
  ModelInfo& model() { return model_; }

 private:
  friend class PrePostProcessor;

  Notes notes_;
  InputTensorInfo tensor_{notes_};
  PreProcessSteps steps_{notes_};
  ModelInfo model_{notes_};
};

class OutputInfo {
 public:
  OutputInfo() = default;
  OutputInfo(const OutputInfo&) = delete;
  OutputInfo& operator=(const OutputInfo&) = delete;

  ModelInfo& model() { return model_; }
  PostProcessSteps& postprocess() { return steps_; }
  OutputTensorInfo& tensor() { return tensor_; }

 private:
  friend class PrePostProcessor;

  Notes notes_;
  ModelInfo model_{notes_};
  PostProcessSteps steps_{notes_};
  OutputTensorInfo tensor_{notes_};
};

class FERRULE_API PrePostProcessor {
 public:
  explicit PrePostProcessor(std::shared_ptr<Model> model);
  PrePostProcessor(const PrePostProcessor&) = delete;
  PrePostProcessor& operator=(const PrePostProcessor&) = delete;

  InputInfo& input() { return inputs_[model_->input().get_any_name()]; }
  InputInfo& input(size_t index) { return inputs_[model_->input(index).get_any_name()]; }
  InputInfo& input(const std::string& name) { return inputs_[model_->input(name).get_any_name()]; }
  OutputInfo& output() { return outputs_[model_->output().get_any_name()]; }
  OutputInfo& output(size_t index) { return outputs_[model_->output(index).get_any_name()]; }
  OutputInfo& output(const std::string& name) {
    return outputs_[model_->output(name).get_any_name()];
  }

  /// Adds the steps to the model itself, which it returns, and forgets them. The ports keep their
  /// names. If it throws, nothing changes.
  std::shared_ptr<Model> build();
  /// A line for each port that has steps.
  std::string to_string() const;

 private:
  std::shared_ptr<Model> model_;
  std::map<std::string, InputInfo> inputs_;
  std::map<std::string, OutputInfo> outputs_;
};

}  // namespace ferrule::preprocess
