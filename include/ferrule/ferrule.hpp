#pragma once

// The whole public interface.
#include "ferrule/any.hpp"
#include "ferrule/async_infer_queue.hpp"
#include "ferrule/compiled_model.hpp"
#include "ferrule/core.hpp"
#include "ferrule/element_type.hpp"
#include "ferrule/error.hpp"
#include "ferrule/infer_request.hpp"
#include "ferrule/model.hpp"
#include "ferrule/model_builder.hpp"
#include "ferrule/onnx_tensor.hpp"
#include "ferrule/port.hpp"
#include "ferrule/profiling_info.hpp"
#include "ferrule/properties.hpp"
#include "ferrule/shape.hpp"
#include "ferrule/shape_text.hpp"
#include "ferrule/tensor.hpp"
