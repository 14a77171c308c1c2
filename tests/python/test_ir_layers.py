"""Each type of IR layer alone, against OpenVINO, with fixed and with open shapes."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openvino as ov
import pytest
from ir_models import assert_same, normal, ops, oracle_request, parameter, save
from openvino.utils.node_factory import NodeFactory


@dataclass
class Fed:
    """An input of the model. All other arguments are constants."""

    array: np.ndarray


def x(*shape, seed=0):
    return Fed(normal(*shape, seed=seed))


def fed(values, dtype=np.int32):
    return Fed(np.array(values, dtype))


def reals(values):
    return np.array(values, np.float32)


def w(*shape):
    return normal(*shape, seed=7) / 2


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def boxes(*shape):
    near = uniform(*shape, 2, seed=1) * 0.6
    return np.concatenate([near, near + 0.1 + uniform(*shape, 2, seed=2) * 0.3], -1)


CASES = []


def case(layer, *arguments, outputs=None, **attributes):
    """`layer` is a type, and after a dash the opset, if that is not 16."""
    CASES.append(pytest.param(layer, arguments, attributes, outputs, id=layer))


X, Y, IMAGE = x(2, 3, 4), x(3, 1, seed=1), x(2, 4, 7, 6)
UNIT = Fed(uniform(2, 5) * 0.9 + 0.05)
WHOLE, DIVISORS = fed([[-7, 7, 5], [-9, 0, 12]]), fed([2, -3, 5])
TRUTHS, OTHER_TRUTHS = fed([[1, 0, 1], [0, 0, 1]], bool), fed([1, 0, 0], bool)
ODD = fed([0, 1.5, np.inf, -np.inf, np.nan], np.float32)

# Element by element
for name in ["Abs", "Asinh", "Atan", "Ceiling", "Cos", "Cosh", "Erf", "Exp", "Floor", "Identity"]:
    case(name, X)
for name in ["Negative", "Sign", "Sin", "Sinh", "Tanh"]:
    case(name, X)
for name in ["Gelu-2", "HSigmoid", "HSwish", "Mish", "Relu", "Sigmoid", "SoftPlus", "SoftSign"]:
    case(name, X)
case("Swish", X)
for name in ["Acos", "Asin", "Atanh", "Log", "Sqrt", "Tan"]:
    case(name, UNIT)
case("Acosh", Fed(UNIT.array + 1))
for name in ["Add", "Divide", "Maximum", "Minimum", "Multiply", "SquaredDifference", "Subtract"]:
    case(name, X, Y)
    case(name, w(1, 1, 4), X)
for name in [
    "Equal",
    "Greater",
    "GreaterEqual",
    "Less",
    "LessEqual",
    "NotEqual",
    "FloorMod",
    "Mod",
]:
    case(name, WHOLE, DIVISORS)
for name in ["And", "Or", "Xor"]:
    case("Logical" + name, TRUTHS, OTHER_TRUTHS)
    case("Bitwise" + name, TRUTHS, OTHER_TRUTHS)
    case("Bitwise" + name, WHOLE, DIVISORS)
case("Xor-1", TRUTHS, OTHER_TRUTHS)
case("LogicalNot", TRUTHS)
case("BitwiseNot", TRUTHS)
case("BitwiseNot", WHOLE)
case("BitwiseLeftShift", WHOLE, fed([0, 1, 4]))
case("BitwiseRightShift", WHOLE, fed([0, 1, 2]))
case("Divide", WHOLE, DIVISORS, m_pythondiv=True)
case("Divide", WHOLE, DIVISORS, m_pythondiv=False)
case("Multiply", X, reals([[[-1]]]))
case("Multiply", X, reals([[[[-1]]]]))
for exponent in (-1, -0.5, 0.5, 2, 1.7):
    case("Power", UNIT, reals([[exponent]]))
case("IsFinite", ODD)
case("IsNaN", ODD)
case("IsInf", ODD, detect_negative=False)
for mode in ("half_to_even", "half_away_from_zero"):
    case("Round", fed([-2.5, -1.5, -0.4, 0.5, 1.5, 2.5, 2.6], np.float32), mode=mode)
case("Clamp", X, min=-0.5, max=0.25)
case("Clamp", WHOLE, min=-7.5, max=5.5)
case("Elu", X, alpha=0.7)
case("Gelu", X, approximation_mode="TANH")
case("HardSigmoid", X, reals(0.3), reals(0.4))
case("Selu", X, reals([1.6]), reals([1.05]))
case("Swish", X, reals(1.702))
case("PRelu", X, reals([0.1]))
case("PRelu", x(2, 3, 3), w(3))
case("PRelu", X, w(4))
case("Select", TRUTHS, WHOLE, DIVISORS)
case("Convert", Fed(X.array * 3), destination_type="i32")
case("Convert", WHOLE, destination_type="boolean")
case("ConvertLike", WHOLE, reals(0))
case("FakeConvert", X, reals(4), reals(0.5), destination_type="f8e4m3")
for levels, limits in [
    (256, [-1.28, 1.27, -1.28, 1.27]),
    (255, [-1.27, 1.27, -1.27, 1.27]),
    (256, [-0.777, 1, 0.3, 2]),
    (16, [-1, 2, -1, 2]),
    (1000, [-1, 1, 0, 1]),
    (256, [-1, 1, 1, -1]),
]:
    case("FakeQuantize", X, *map(reals, limits), levels=levels)
case("FakeQuantize", X, *[reals([[-1], [-2], [0]]), reals([[1], [0.5], [3]])] * 2, levels=256)

# Reductions and sorting
for name in ["L1", "L2", "Max", "Mean", "Min", "Prod", "Sum"]:
    case("Reduce" + name, X, [0, -1], keep_dims=name < "Min")
case("ReduceSum", X, 1)
case("ReduceMax", X, np.zeros(0, np.int64))
case("ReduceLogicalAnd", TRUTHS, [0])
case("ReduceLogicalOr", TRUTHS, [0], keep_dims=True)
case("CumSum", X, -1, exclusive=True, reverse=True)
case("TopK-1", X, 2, axis=-1, mode="max", sort="value")
case("TopK", X, 2, axis=1, mode="min", sort="index", index_element_type="i64")
case("Unique", fed([3, 1, 3, 7, 1]), sorted=True, index_element_type="i32")
case("Unique", fed([[3, 1], [0, 2], [3, 1]]), 0, sorted=False)
for flag in (False, True):
    case(
        "Bucketize", WHOLE, np.array([-7, 0, 6], np.int32), with_right_bound=flag, output_type="i32"
    )
    case("SearchSorted", fed([[-7, 0, 7], [0, 1, 2]]), WHOLE, right_mode=flag)

# Normalisation and products
case("Softmax-1", X, axis=1)
case("Softmax", X, axis=-1)
case("LogSoftmax", X, axis=0)
case("MVN-2", IMAGE, across_channels=True, normalize_variance=True, eps=0.01)
case("MVN-2", IMAGE, across_channels=False, normalize_variance=False, eps=0.01)
for axes, mode in [([-1], "inside"), ([1], "inside"), ([2, 3], "inside"), ([3], "outside")]:
    case("MVN", IMAGE, axes, normalize_variance=True, eps=0.01, eps_mode=mode + "_sqrt")
case("NormalizeL2", IMAGE, [1], eps=0.5, eps_mode="add")
case("NormalizeL2", IMAGE, [1, 2, 3], eps=0.5, eps_mode="max")
case("GRN", IMAGE, bias=0.1)
case("LRN", IMAGE, [1], alpha=0.1, beta=0.75, bias=2.0, size=3)
case("BatchNormInference", IMAGE, w(4), -w(4), w(4) + 1, uniform(4), epsilon=0.01)
case("BatchNormInference-1", w(4), -w(4), IMAGE, w(4) + 1, uniform(4), epsilon=0.01)
case("GroupNormalization", IMAGE, w(4), -w(4), num_groups=2, epsilon=0.01)
case("MatMul", X, w(5, 4), transpose_b=True)
case("MatMul", X, x(3), transpose_a=True)
case("Einsum", X, x(2, 4, 5), equation="bij,bjK->bKi")
HEADS = x(2, 3, 5, 8), x(2, 3, 6, 8, seed=1), x(2, 3, 6, 8, seed=2)
case("ScaledDotProductAttention", *HEADS)
case("ScaledDotProductAttention", *HEADS, causal=True)
case("ScaledDotProductAttention", *HEADS, x(2, 1, 5, 6), reals(0.2))
case("ScaledDotProductAttention", *HEADS, fed(uniform(5, 6) > 0.3, bool), fed(0.2, np.float32))
case("ScaledDotProductAttention", *HEADS, x(5, 6), reals(0.2), w(1, 3, 1, 1))
case("ScaledDotProductAttention", x(2, 5, 8), x(1, 6, 8), x(1, 6, 4), reals(0), reals(0.3))

# Shapes
case("ShapeOf-1", X)
case("ShapeOf", X, output_type="i32")
case("Reshape", X, np.array([0, -1], np.int32), special_zero=True)
case("Reshape", X, fed([4, 6]), special_zero=False)
case("Squeeze-1", x(1, 3, 1))
case("Squeeze-1", x(1, 3, 1), -1)
case("Squeeze", x(1, 3, 1), [0, 1], allow_axis_skip=True)
case("Unsqueeze", X, [0, -1])
case("Transpose", X, [2, 0, 1])
case("Transpose", X, np.zeros(0, np.int64))
case("Broadcast-1", Y, [2, 3, 4], 0, mode="numpy")
case("Broadcast", X, [2, 1, 1, 4], mode="bidirectional")
case("Broadcast", x(3), [2, 3, 4], [1], mode="explicit")
case("Tile", X, [2, 1])
case("Tile", Y, [2, 1, 3])
case("Concat", X, x(2, 1, 4), axis=-2)
case("Split", X, -1, num_splits=2)
case("VariadicSplit", X, 2, [1, -1, 1])
case("Slice", X, [1, -1], [9, -9], [1, -2], [0, 2])
case("Slice", X, fed([1]), fed([2]), fed([1]))
case("SliceScatter", X, x(2, 3, 2), [0], [4], [2], [2])
MASKS = [name + "_mask" for name in ["begin", "end", "new_axis", "shrink_axis", "ellipsis"]]
for begin, end, strides, masks in [
    ([1, 0, -1], [2, 2, 0], [1, 1, -2], {}),
    ([1, 1, 1], [1, 1, 1], [1, -1, -1], {"begin": [1, 1, 0], "end": [1, 1, 1]}),
    ([-1, 0, 1], [0, 2, 3], [1, 1, 1], {"shrink_axis": [1]}),
    ([1, 0, 1], [2, 0, 3], [1, 1, 1], {"new_axis": [0, 1]}),
    (
        [0, 0, 2],
        [0, 0, 3],
        [1, 1, 1],
        {"ellipsis": [1], "new_axis": [0, 1], "shrink_axis": [0, 0, 1]},
    ),
]:
    given = {name + "_mask": bits + [0] * (3 - len(bits)) for name, bits in masks.items()}
    case("StridedSlice", X, begin, end, strides, **{**dict.fromkeys(MASKS, (0, 0, 0)), **given})
case("Range-1", fed(1), np.int32(9), np.int32(3))
case("Range", fed(1), 9, reals(2.5), output_type="f32")
case("Eye", fed(3), 4, 1, [2], output_type="f32")

# Rearranging
for mode in ("edge", "reflect", "symmetric"):
    case("Pad-1", X, [0, 2, 1], [1, 0, 3], pad_mode=mode)
case("Pad", X, [0, 2, -1], [1, -1, 3], reals(1.5), pad_mode="constant")
case("Roll", X, [-1, 5], [1, -1])
case("Roll", X, fed([1, -2]), [0, 2])
case("Reverse-1", X, [0, 2], mode="index")
case("Reverse-1", X, np.array([False, True, False]), mode="mask")
case("ReverseSequence", X, fed([4, 1, 3]), batch_axis=1, seq_axis=2)
case("ShuffleChannels", IMAGE, axis=-1, group=2)
for mode in ("blocks_first", "depth_first"):
    case("DepthToSpace", x(2, 8, 2, 3), mode=mode, block_size=2)
    case("SpaceToDepth", x(2, 3, 4, 6), mode=mode, block_size=2)
case("SpaceToBatch", IMAGE, [1, 1, 2, 3], [0, 0, 1, 0], [0, 0, 0, 3])
case("BatchToSpace", x(12, 2, 3, 2), [1, 1, 2, 3], [0, 0, 1, 0], [0, 0, 0, 2])

# Indexing
case("Gather-1", X, fed([[2, 0]]), [1])
case("Gather", X, -1, -1)
case("Gather", X, fed([[2, 0], [-1, 1]]), 1, batch_dims=1)
case("Gather-7", IMAGE, fed([[[2, 0]], [[5, 1]]]), 3, batch_dims=-2)
case("GatherElements", X, fed(np.arange(12).reshape(2, 3, 2) % 4), axis=-1)
case("GatherND", X, fed([[[1], [0], [3]]] * 2), batch_dims=2)
case("GatherND-5", X, fed([[[1], [0], [3]]] * 2), batch_dims=2)
case("ScatterUpdate", X, fed([[2, 0]]), x(2, 1, 2, 4), 1)
case("ScatterUpdate", np.array([5, 6, 7]), [1], fed([9], np.int64), 0)
case("ScatterNDUpdate-4", X, fed([[1, 2], [0, 0]]), x(2, 4))
for reduction in ("sum", "sub", "prod", "min", "max"):
    case("ScatterNDUpdate", X, fed([[1, 2], [1, 2]]), x(2, 4), reduction=reduction)
case("ScatterElementsUpdate-3", x(2, 4), fed([[3, 0], [1, 2]]), x(2, 2), 1)
for reduction in ("sum", "prod", "min", "max", "mean"):
    for flag in (False, True):
        arguments = x(2, 4), fed([[3, 3], [1, 2]]), x(2, 2), -1
        case("ScatterElementsUpdate", *arguments, reduction=reduction, use_init_val=flag)
case("OneHot-1", fed([[0, 2], [5, -1]]), 3, reals(2), reals(-1), axis=1)
case("OneHot", fed([0, -1]), 3, 1, 0, axis=-1, negative_indices_mode="normalize")
case("NonZero", WHOLE, output_type="i32")
BAGS = w(5, 3), fed([0, 2, 4, 4, 1])
case("EmbeddingBagPackedSum", w(5, 3), fed([[0, 2], [4, 4]]), x(2, 2))
case("EmbeddingBagPacked", w(5, 3), fed([[0, 2], [4, 4]]), reduction="mean")
case("EmbeddingBagOffsetsSum", *BAGS, fed([0, 2, 2]), np.int32(3), x(5))
case("EmbeddingBagOffsets", *BAGS, fed([0, 2, 2]), reduction="mean")
case("EmbeddingSegmentsSum", *BAGS, fed([0, 0, 2, 2, 3]), np.int32(5), np.int32(1), x(5))
STEPS = fed(np.arange(9)[:, None] < [9, 6], np.float32)
for flag in (False, True):
    case("CTCGreedyDecoder", x(9, 2, 3), STEPS, ctc_merge_repeated=flag)
    case("CTCGreedyDecoderSeqLen", x(2, 9, 3), fed([9, 6]), np.int32(0), merge_repeated=flag)

# Windows
WINDOW = {"strides": [2, 1], "pads_begin": [1, 0], "pads_end": [0, 1], "dilations": [1, 2]}
UNDILATED = {key: value for key, value in WINDOW.items() if key != "dilations"}
for padding in ("explicit", "valid", "same_upper", "same_lower"):
    case("Convolution", IMAGE, w(3, 4, 2, 2), **WINDOW, auto_pad=padding)
    case("ConvolutionBackpropData", IMAGE, w(4, 3, 3, 2), **WINDOW, auto_pad=padding)
    case("MaxPool-1", IMAGE, **UNDILATED, kernel=[2, 2], auto_pad=padding)
for padding in ("same_upper", "same_lower"):
    case("ConvolutionBackpropData", IMAGE, w(4, 3, 3, 2), [14, 5], **WINDOW, auto_pad=padding)
case("GroupConvolution", IMAGE, w(2, 3, 2, 3, 2), **WINDOW)
case("GroupConvolutionBackpropData", IMAGE, w(2, 2, 3, 3, 2), **WINDOW, output_padding=[1, 0])
case(
    "DeformableConvolution",
    *(IMAGE, x(2, 16, 4, 5), w(6, 2, 2, 2), x(2, 8, 4, 5)),
    **WINDOW,
    group=2,
    deformable_group=2,
    bilinear_interpolation_pad=True,
)
case("Col2Im", x(2, 8, 20), [7, 6], [2, 2], **WINDOW)
case("MaxPool-8", IMAGE, **WINDOW, kernel=[3, 2], axis=0, index_element_type="i32")
case("MaxPool-8", IMAGE, **WINDOW, kernel=[3, 2], axis=2)
EVEN = {"strides": [2, 2], "pads_begin": [1, 1], "pads_end": [1, 1], "dilations": [1, 1]}
for rounding in ("floor", "ceil", "ceil_torch"):
    case("MaxPool", IMAGE, **EVEN, kernel=[3, 3], rounding_type=rounding, outputs=1)
    for flag in (False, True):
        case(
            "AvgPool", IMAGE, **EVEN, kernel=[3, 3], rounding_type=rounding, **{"exclude-pad": flag}
        )
case("AvgPool-1", IMAGE, **UNDILATED, kernel=[2, 3], **{"exclude-pad": True})
for bins in ([1, 1], [3, 4], [9, 2]):
    case("AdaptiveAvgPool", IMAGE, bins)
    case("AdaptiveMaxPool", IMAGE, bins, index_element_type="i32", outputs=1)

# Sampling
for mode in ("nearest", "linear", "linear_onnx", "cubic"):
    for coordinates in ("half_pixel", "asymmetric", "align_corners"):
        how = {"mode": mode, "coordinate_transformation_mode": coordinates}
        case("Interpolate", IMAGE, [10, 5], [2, 3], **how, shape_calculation_mode="sizes")
for mode in ("bilinear_pillow", "bicubic_pillow"):
    case(
        "Interpolate",
        IMAGE,
        [3, 9],
        [2, 3],
        mode=mode,
        cube_coeff=-0.5,
        shape_calculation_mode="sizes",
    )
for rounding in ("round_prefer_ceil", "floor", "ceil", "simple"):
    for scale in (0.5, 2.5):
        how = {"mode": "nearest", "nearest_mode": rounding, "shape_calculation_mode": "scales"}
        case("Interpolate-4", x(1, 2, 8, 6), [1, 1], reals([scale] * 2), [2, 3], **how)
case(
    "Interpolate",
    *(IMAGE, reals([1, 1, 2, 2])),
    mode="linear_onnx",
    shape_calculation_mode="scales",
    pads_begin=[0, 0, 1, 0],
    pads_end=[0, 0, 0, 2],
)
for mode, flag in [("nearest", False), ("linear", False), ("linear", True)]:
    case("Interpolate-1", IMAGE, [14, 9], axes=[2, 3], mode=mode, align_corners=flag)
case("GridSample", IMAGE, x(2, 3, 3, 2), mode="bilinear", padding_mode="border", align_corners=True)

# Recurrence
for kind, gates, activations in [
    ("LSTM", 4, ["sigmoid", "tanh", "tanh"]),
    ("GRU", 3, ["sigmoid", "tanh"]),
    ("RNN", 1, ["relu"]),
]:
    for extra in [{}, {"linear_before_reset": True}][: 2 if kind == "GRU" else 1]:
        how = {"hidden_size": 3, "activations": activations, **extra}
        width, count = 3 * gates, 2 if kind == "LSTM" else 1
        weights = w(2, width, 4), w(2, width, 3), w(2, width + 3 * len(extra))
        states = [x(2, 2, 3, seed=i) for i in range(count)]
        sequence = x(2, 5, 4), *states, fed([5, 3]), *weights
        case(kind + "Sequence", *sequence, **how, direction="bidirectional")
        states = [x(2, 3, seed=i) for i in range(count)]
        case(kind + "Cell", x(2, 4), *states, *(part[0] for part in weights), **how)

# Signals
case("DFT", x(3, 4, 5, 2), [0, -1], [-1, 6])
case("IDFT", x(3, 4, 5, 2), [1])
case("RDFT", x(3, 4, 6), [1, 2])
case("IRDFT", x(3, 4, 5, 2), [1, 2])
case("IRDFT", x(3, 4, 2), [1], [7])
case("STFT", x(2, 30), uniform(6), 8, 4, transpose_frames=True)
case("STFT", x(30), uniform(8), 8, 5, transpose_frames=False)

# Detection
SUPPRESSION = Fed(boxes(2, 20)), Fed(uniform(2, 3, 20)), 4, reals(0.3), reals(0.8)
case("NonMaxSuppression", *SUPPRESSION, sort_result_descending=False, output_type="i32")
case("NonMaxSuppression-5", *SUPPRESSION, box_encoding="center", sort_result_descending=True)
case("NonMaxSuppression-4", *SUPPRESSION, sort_result_descending=True)
BINS = {"pooled_h": 2, "pooled_w": 3, "spatial_scale": 0.5}
for alignment in ("asymmetric", "half_pixel", "half_pixel_for_nn"):
    regions = IMAGE, Fed(boxes(3) * 10), fed([0, 1, 1])
    case("ROIAlign", *regions, **BINS, sampling_ratio=2, mode="avg", aligned_mode=alignment)
REGIONS = fed([[0, 0, 2, 8, 10], [1, 2, 0, 10, 6]], np.float32)
case("ROIPooling", IMAGE, REGIONS, **BINS, output_size=[2, 3], method="max")
YOLO = {"coords": 4, "classes": 3, "num": 2, "axis": 1, "end_axis": 3}
case("RegionYolo", x(1, 16, 2, 3), **YOLO, do_softmax=True)
case("RegionYolo", x(1, 16, 2, 3), **YOLO, do_softmax=False, mask=[0, 1])
PRIORS = {"min_size": [8.0], "max_size": [20.0], "aspect_ratio": [2.0, 3.0], "offset": 0.5}
case("PriorBox-1", [2, 3], [30, 40], **PRIORS, flip=True, step=16.0, variance=[0.1, 0.1, 0.2, 0.2])
case("PriorBox", [2, 3], [30, 40], **PRIORS, clip=True, min_max_aspect_ratios_order=False)
case(
    "PriorBoxClustered",
    [2, 3],
    [30, 40],
    width=[5.0, 9.0],
    height=[7.0, 4.0],
    offset=0.5,
    clip=False,
)
ANCHORS = np.stack([boxes(12), uniform(12, 4) / 4]).reshape(1, 2, 48)
for code, kept in [("CENTER_SIZE", 5), ("CORNER", 40)]:
    case(
        "DetectionOutput",
        *(Fed(normal(2, 48) / 8), Fed(uniform(2, 36)), ANCHORS),
        code_type="caffe.PriorBoxParameter." + code,
        top_k=6,
        keep_top_k=[kept],
        nms_threshold=0.3,
        confidence_threshold=0.4,
        normalized=True,
        clip_after_nms=True,
    )


def make_model(layer, arguments, attributes, outputs):
    name, _, opset = layer.partition("-")
    nodes = [
        parameter(given.array.shape, f"x{i}", given.array.dtype)
        if isinstance(given, Fed)
        else ops.constant(np.asarray(given))
        for i, given in enumerate(arguments)
    ]
    attributes = {key: list(v) if isinstance(v, tuple) else v for key, v in attributes.items()}
    node = NodeFactory("opset" + (opset or "16")).create(name, nodes, attributes)
    inputs = [each for each, given in zip(nodes, arguments, strict=True) if isinstance(given, Fed)]
    return ov.Model(node.outputs()[:outputs], inputs)


@pytest.mark.parametrize(("layer", "arguments", "attributes", "outputs"), CASES)
def test_layer(core, tmp_path, layer, arguments, attributes, outputs):
    path = save(tmp_path, make_model(layer, arguments, attributes, outputs))
    inputs = [given.array for given in arguments if isinstance(given, Fed)]
    expected = oracle_request(path).infer(inputs)

    model = core.read_model(path)
    assert_same(core.compile_model(model, "CPU")(inputs), expected)
    model.reshape({port.any_name: [-1] * len(port.shape) for port in model.inputs})
    assert_same(core.compile_model(model, "CPU")(inputs), expected)


def test_random_numbers_fill_their_range(core, tmp_path):
    arguments = [40, 50], reals(2), reals(5)
    path = save(tmp_path, make_model("RandomUniform", arguments, {"output_type": "f32"}, None))
    drawn = core.compile_model(path, "CPU")([])[0]
    assert drawn.shape == (40, 50)
    assert 2 <= drawn.min() < 2.1 < 4.9 < drawn.max() <= 5


def test_the_docs_list_the_layers_that_are_tested():
    page = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
    table = page.partition("| Family | Types |")[2].partition("\nEach is")[0]
    listed = set(re.findall(r"`(\w+)`", table))
    tested = {case.id.partition("-")[0] for case in CASES}
    elsewhere = {"Assign", "If", "Loop", "RandomUniform", "ReadValue", "TensorIterator"}
    assert listed == tested | elsewhere
