"""Single operators, at the sizes and in the forms that real models give them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.inputs import Feed

OPSET = 21
CONTRIB = "com.microsoft"


@dataclass(frozen=True)
class Data:
    """Made-up elements: from 0 up to `below`, or else normal."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    below: int | None = None
    is_weight: bool = False

    def make(self, random: np.random.Generator) -> Any:
        if self.below is None:
            return random.standard_normal(self.shape, np.float32).astype(self.dtype)
        return (random.random(self.shape) * self.below).astype(self.dtype)


@dataclass(frozen=True)
class Case:
    name: str
    # A `Data`, a constant as NumPy reads it, or None for an input that is left out.
    operands: tuple[Any, ...]
    attributes: dict[str, Any]
    outputs: int

    def build(self) -> tuple[onnx.ModelProto, Feed]:
        random, feed, weights = np.random.default_rng(0), {}, []
        names = ["" if each is None else f"x{i}" for i, each in enumerate(self.operands)]
        for name, operand in zip(names, self.operands, strict=True):
            if isinstance(operand, Data) and not operand.is_weight:
                feed[name] = operand.make(random)
            elif name:
                array = operand.make(random) if isinstance(operand, Data) else np.array(operand)
                array = array.astype(np.float32) if array.dtype == np.float64 else array
                weights.append(numpy_helper.from_array(array, name))
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in feed.items()
        ]
        outputs = [onnx.ValueInfoProto(name=f"y{index}") for index in range(self.outputs)]
        operator = self.name.partition("/")[0]
        node = helper.make_node(operator, names, [y.name for y in outputs], **self.attributes)
        graph = helper.make_graph([node], operator, inputs, outputs, weights)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def case(name: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Case:
    return Case(name, operands, attributes, outputs)


def x(*shape: int, dtype: str = "float32", below: int | None = None) -> Data:
    return Data(shape, dtype, below)


def w(*shape: int, dtype: str = "float32", below: int | None = None) -> Data:
    return Data(shape, dtype, below, is_weight=True)


def ids(below: int, *shape: int) -> Data:
    return Data(shape, "int64", below)


def conv(name: str, data: Data, filters: int, *kernel: int, group: int = 1, **more: Any) -> Case:
    dilations = more.get("dilations", [1] * len(kernel))
    pads = [d * ((k - 1) // 2) for k, d in zip(kernel, dilations, strict=True)] * 2
    weights = w(filters, data.shape[1] // group, *kernel)
    return case(f"Conv/{name}", data, weights, w(filters), group=group, pads=pads, **more)


def deconv(name: str, data: Data, filters: int, kernel: int, stride: int, group: int = 1) -> Case:
    rank = len(data.shape) - 2
    return case(
        f"ConvTranspose/{name}",
        data,
        w(data.shape[1], filters // group, *[kernel] * rank),
        group=group,
        strides=[stride] * rank,
        pads=[(kernel - stride) // 2] * 2 * rank,
    )


def resize(name: str, data: Data, *scales: float, **attributes: Any) -> Case:
    return case(f"Resize/{name}", data, None, [1.0, 1.0, *scales], **attributes)


TOKENS = x(8, 128, 384)
POSITIVE = x(8, 128, 384, below=4)
MAP = x(1, 64, 80, 80)
IMAGE = x(1, 3, 480, 640)
VOLUME = x(1, 16, 32, 32, 32)
SOUND = x(1, 128, 4000)
LOGITS = x(8, 50000)
INTEGERS = ids(1000, 8, 128, 384)
MASK = x(8, 128, 384, dtype="uint8", below=2)
BYTES = x(1, 64, 80, 80, dtype="uint8", below=256)
HALVES = x(8, 128, 384, dtype="float16")
DOUBLES = x(8, 128, 384, dtype="float64")
ZERO = np.uint8(128)

FUNCTIONS = """Abs Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSwish IsNaN LeakyRelu Mish
Round Selu Sigmoid Sign Sin Softplus Softsign Tan Tanh"""
REDUCTIONS = "ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceProd"

CASES = [
    *(case(name, TOKENS) for name in FUNCTIONS.split()),
    *(case(name, POSITIVE) for name in ("Log", "Reciprocal", "Sqrt")),
    case("Pow/cube", TOKENS, 3.0),
    case("Pow/fraction", POSITIVE, 0.3),
    case("Pow/tensors", POSITIVE, TOKENS),
    case("Mod/float", TOKENS, 1.5, fmod=1),
    case("Mod/int64", INTEGERS, 7),
    case("Div/int64", INTEGERS, 7),
    case("Add/int64", INTEGERS, INTEGERS),
    case("Add/f16", HALVES, HALVES),
    case("Add/f64", DOUBLES, DOUBLES),
    case("Exp/f64", DOUBLES),
    case("Add/outer", x(1000, 1), x(1, 1000)),
    case("Mul/short_rows", x(25200, 4), w(4)),
    case("Mul/column", x(25200, 4), x(25200, 1)),
    case("Sub/pairs", x(300, 1, 2), x(1, 300, 2)),
    case("Sum/five", *[TOKENS] * 5),
    case("PRelu", MAP, w(64, 1, 1)),
    case("Greater", TOKENS, 0.0),
    case("Equal/int64", INTEGERS, 3),
    case("Where", x(8, 128, 1, dtype="bool"), TOKENS, 0.0),
    case("Cast/f16", TOKENS, to=TensorProto.FLOAT16),
    case("Cast/from_u8", BYTES, to=TensorProto.FLOAT),
    case("Cast/to_u8", POSITIVE, to=TensorProto.UINT8),
    case("Cast/int64", TOKENS, to=TensorProto.INT64),
    *(
        case(f"{name}/{where}", data, axes)
        for name in REDUCTIONS.split()
        for where, data, axes in (("rows", TOKENS, [2]), ("channels", MAP, [1]), ("all", MAP, None))
    ),
    case("ReduceSum/short_rows", x(100000, 3), [1]),
    case("ReduceSum/few_columns", x(100000, 3), [0]),
    case("ReduceSum/outer_and_inner", x(8, 64, 28, 28), [0, 2, 3]),
    case("ReduceSum/int64", INTEGERS, [2]),
    case("ReduceMax/classes", x(1, 80, 8400), [1]),
    case("ArgMax/logits", LOGITS, axis=1),
    case("ArgMax/channels", x(1, 21, 256, 256), axis=1),
    case("ArgMax/short_rows", x(100000, 5), axis=1),
    case("CumSum/rows", TOKENS, 2),
    case("CumSum/columns", TOKENS, 1),
    case("Softmax/logits", LOGITS),
    case("Softmax/channels", x(1, 21, 256, 256), axis=1),
    case("Softmax/bins", x(1, 16, 4, 8400), axis=1),
    case("Softmax/f64", DOUBLES),
    case("LogSoftmax/logits", LOGITS),
    case("LogSoftmax/letters", x(1, 2000, 32)),
    case("TopK/logits", LOGITS, [50], outputs=2),
    case("TopK/boxes", x(1, 24000), [300], outputs=2),
    case("TopK/experts", x(4096, 16), [2], outputs=2),
    case("TopK/neighbours", x(1024, 1024), [20], outputs=2),
    case("TopK/sort", x(1, 50000), [50000], outputs=2),
    case("Unique", ids(5000, 50000), outputs=4),
    case("NonZero", x(512, 512, dtype="int64", below=2)),
    case("Compress", x(25200, 85), x(25200, dtype="bool"), axis=0),
    case("NonMaxSuppression", x(1, 2000, 4, below=600), x(1, 20, 2000, below=1), [100], 0.5, 0.5),
    case("LayerNormalization", TOKENS, w(384), w(384)),
    case("LayerNormalization/short_rows", x(20000, 32), w(32), w(32)),
    case("LayerNormalization/maps", x(1, 64, 80, 80), w(64, 80, 80), axis=1),
    case("InstanceNormalization", MAP, w(64), w(64)),
    case("InstanceNormalization/sound", SOUND, w(128), w(128)),
    case("GroupNormalization", MAP, w(64), w(64), num_groups=8),
    case("BatchNormalization", MAP, w(64), w(64), w(64), w(64, below=2)),
    case("LpNormalization", TOKENS),
    case("LRN", x(1, 96, 55, 55), size=5),
    case("Transpose/matrix", x(1000, 1000)),
    case("Transpose/to_channels_last", IMAGE, perm=[0, 2, 3, 1]),
    case("Transpose/to_planes", x(1, 480, 640, 3), perm=[0, 3, 1, 2]),
    case("Transpose/bytes", x(1, 480, 640, 3, dtype="uint8", below=256), perm=[0, 3, 1, 2]),
    case("Transpose/heads", x(8, 128, 12, 32), perm=[0, 2, 1, 3]),
    case("Transpose/int64", INTEGERS, perm=[0, 2, 1]),
    case("Concat/channels", MAP, MAP, axis=1),
    case("Concat/coordinates", *[x(50000, 1)] * 4, axis=1),
    case("Split", TOKENS, axis=2, num_outputs=3, outputs=3),
    case("Slice/every_second", IMAGE, [0, 0], [480, 640], [2, 3], [2, 2]),
    case("Slice/reversed", TOKENS, [-1], [-1000], [2], [-1]),
    case("Tile", x(1, 128, 384), [8, 1, 2]),
    case("Expand", x(8, 1, 1, 128), [8, 12, 128, 128]),
    case("Pad/constant", MAP, [0, 0, 1, 1, 0, 0, 1, 1]),
    case("Pad/reflect", MAP, [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect"),
    case("Pad/edge", SOUND, [0, 0, 3, 0, 0, 3], mode="edge"),
    case("DepthToSpace", MAP, blocksize=2),
    case("DepthToSpace/pixel_shuffle", x(1, 48, 128, 128), blocksize=4, mode="CRD"),
    case("SpaceToDepth", IMAGE, blocksize=2),
    case("Trilu", x(12, 256, 256)),
    case("OneHot", ids(1000, 1024), 1000, [0.0, 1.0]),
    case("ReverseSequence", x(128, 8, 384), ids(128, 8)),
    case("Gather/embedding", w(30000, 384), ids(30000, 8, 128)),
    case("Gather/last_axis", TOKENS, ids(384, 200), axis=2),
    case("Gather/one_column", x(100000, 4), 2, axis=1),
    case("Gather/elements", x(100000), ids(100000, 200000)),
    case("GatherElements/rows", x(12, 128, 512), ids(512, 12, 128, 128), axis=2),
    case("GatherElements/columns", x(1, 8400, 80), ids(8400, 1, 3000, 80), axis=1),
    case("GatherND", x(80, 80, 64), ids(80, 10000, 2)),
    # ONNX Runtime's threads race on repeated rows, so the error here is its own.
    case("ScatterND/rows", x(5000, 64), ids(5000, 20000, 1), x(20000, 64), reduction="add"),
    case("ScatterND/elements", x(300, 300), ids(300, 50000, 2), x(50000), reduction="max"),
    case("ScatterElements", x(2000, 64), ids(2000, 8000, 64), x(8000, 64), reduction="add"),
    case("MaxPool/3x3", MAP, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    case("MaxPool/13x13", x(1, 256, 20, 20), kernel_shape=[13, 13], pads=[6] * 4),
    case("MaxPool/one_channel", x(1, 1, 480, 640), kernel_shape=[9, 9], pads=[4] * 4),
    case("MaxPool/indices", MAP, kernel_shape=[2, 2], strides=[2, 2], outputs=2),
    case("MaxPool/3d", VOLUME, kernel_shape=[2] * 3, strides=[2] * 3),
    case("MaxPool/sound", SOUND, kernel_shape=[4], strides=[4]),
    case("MaxPool/u8", BYTES, kernel_shape=[3, 3], strides=[2, 2]),
    case("AveragePool/image", IMAGE, kernel_shape=[2, 2], strides=[2, 2]),
    case("AveragePool/series", x(32, 7, 720), kernel_shape=[25], pads=[12, 12]),
    case("GlobalAveragePool", MAP),
    case("GlobalMaxPool", MAP),
    case("LpPool", MAP, kernel_shape=[2, 2], strides=[2, 2]),
    resize("nearest", MAP, 2, 2),
    resize("linear", MAP, 2, 2, mode="linear"),
    resize("linear_logits", x(1, 21, 64, 64), 8, 8, mode="linear"),
    resize("linear_image", IMAGE, 0.47, 0.35, mode="linear"),
    resize("antialias", IMAGE, 0.47, 0.35, mode="linear", antialias=1),
    resize("cubic", x(1, 3, 240, 320), 2, 2, mode="cubic"),
    resize("u8", BYTES, 2, 2, mode="linear"),
    resize("sound", SOUND, 2, mode="linear"),
    resize("3d", VOLUME, 2, 2, 2, mode="linear"),
    case("GridSample/features", x(8, 32, 40, 40), x(8, 300, 4, 2, below=1)),
    case("GridSample/image", IMAGE, x(1, 480, 640, 2, below=1)),
    case(
        "RoiAlign",
        x(1, 256, 50, 50),
        x(100, 4, below=50),
        ids(1, 100),
        output_height=7,
        output_width=7,
        sampling_ratio=2,
    ),
    case("Col2Im", x(1, 288, 1600), [40, 40], [3, 3], pads=[1] * 4),
    case("DeformConv", x(1, 64, 40, 40), w(64, 64, 3, 3), x(1, 18, 40, 40), pads=[1] * 4),
    conv("5x5", x(1, 32, 56, 56), 32, 5, 5),
    conv("1x7", x(1, 128, 17, 17), 128, 1, 7),
    conv("patches", x(1, 3, 224, 224), 384, 14, 14, strides=[14, 14]),
    conv("grey", x(1, 1, 480, 640), 16, 3, 3),
    conv("to_image", x(1, 32, 256, 256), 3, 3, 3),
    conv("to_mask", x(1, 16, 256, 256), 1, 1, 1),
    conv("filter", x(1, 1, 480, 640), 1, 5, 5),
    conv("blur", IMAGE, 3, 5, 5, group=3),
    conv("eight_channels", x(1, 8, 160, 160), 8, 3, 3),
    conv("odd_channels", x(1, 19, 80, 80), 37, 3, 3),
    conv("dilated", x(1, 64, 56, 56), 64, 3, 3, dilations=[2, 2]),
    conv("groups_of_24", x(1, 192, 28, 28), 192, 3, 3, group=8),
    conv("depthwise_31x31", x(1, 64, 28, 28), 64, 31, 31, group=64),
    conv("depthwise_multiplier", x(1, 32, 56, 56), 64, 3, 3, group=32),
    conv("tiny_maps", x(64, 128, 4, 4), 128, 3, 3),
    conv("board", x(1, 128, 9, 9), 128, 3, 3),
    conv("3d", x(1, 16, 16, 32, 32), 16, 3, 3, 3),
    conv("3d_depthwise", VOLUME, 16, 3, 3, 3, group=16),
    conv("sound", x(1, 128, 1000), 128, 7, dilations=[3]),
    conv("sound_depthwise", x(1, 256, 500), 256, 31, group=256),
    conv("waveform", x(1, 1, 32000), 258, 256, strides=[128]),
    conv("to_waveform", x(1, 32, 32000), 1, 7),
    case("Conv/given_filters", x(1, 256, 31, 31), x(256, 1, 7, 7), group=256),
    case("Conv/given_dense_filters", x(1, 64, 32, 32), x(64, 64, 3, 3)),
    deconv("2x2", x(1, 64, 40, 40), 32, 2, 2),
    deconv("4x4", x(1, 64, 40, 40), 32, 4, 2),
    deconv("3x3", x(1, 64, 40, 40), 32, 3, 2),
    deconv("stride_1", x(1, 32, 40, 40), 32, 3, 1),
    deconv("depthwise", x(1, 21, 32, 32), 21, 16, 8, group=21),
    deconv("sound", x(1, 128, 200), 64, 16, 8),
    deconv("overlap_add", x(1, 514, 200), 1, 512, 128),
    deconv("3d", x(1, 32, 12, 12, 12), 16, 2, 2),
    case("MatMul/both_given", x(512, 512), x(512, 512)),
    case("MatMul/weights_first", w(512, 512), x(512, 64)),
    case("MatMul/weights_by_vector", w(2048, 512), x(512)),
    case("MatMul/given_by_vector", x(20000, 128), x(128, 1)),
    case("MatMul/one_column", x(20000, 128), w(128, 1)),
    case("MatMul/shallow", x(50000, 3), w(3, 64)),
    case("MatMul/points", x(100000, 4), w(4, 4)),
    case("MatMul/deep", x(16, 20000), x(20000, 16)),
    case("MatMul/many_small", x(10000, 3, 3), x(10000, 3, 3)),
    case("MatMul/features", x(512, 27, 16), x(512, 16, 27)),
    case("MatMul/experts", x(8, 32, 256), w(8, 256, 512)),
    case("MatMul/f64", x(256, 256, dtype="float64"), x(256, 256, dtype="float64")),
    case("MatMul/int32", *[x(256, 256, dtype="int32", below=9)] * 2),
    case("MatMul/f16", x(128, 384, dtype="float16"), w(384, 384, dtype="float16")),
    case("Gemm/search", x(1, 384), x(10000, 384), transB=1),
    case("Gemm/transposed", x(512, 256), x(512, 256), transA=1),
    case("Einsum/scores", *[x(8, 128, 6, 64)] * 2, equation="bqhd,bkhd->bhqk"),
    case("Einsum/masks", x(1, 100, 256), x(1, 256, 40, 40), equation="bqc,bchw->bqhw"),
    case("Einsum/dots", TOKENS, TOKENS, equation="btc,btc->bt"),
    case(
        "MatMulInteger/both_given",
        x(12, 128, 64, dtype="uint8", below=256),
        x(12, 64, 128, dtype="uint8", below=256),
    ),
    case("ConvInteger", BYTES, w(32, 64, 3, 3, dtype="uint8", below=256), ZERO, ZERO),
    case("QuantizeLinear", TOKENS, 0.05, ZERO),
    case("DequantizeLinear", BYTES, 0.05, ZERO),
    case("DynamicQuantizeLinear", TOKENS, outputs=3),
    case("LSTM/one", x(200, 1, 64), w(1, 512, 64), w(1, 512, 128), hidden_size=128, clip=0.1),
    case("GRU/batch", x(20, 32, 64), w(1, 48, 64), w(1, 48, 16), hidden_size=16),
    case("STFT", x(1, 48000, 1), 160, w(400), 400),
    case("DFT", x(200, 512, 1), None, 1, onesided=1),
    case("Det", x(5000, 3, 3)),
    case("BiasGelu", TOKENS, w(384), domain=CONTRIB),
    case("SkipLayerNormalization", TOKENS, TOKENS, w(384), w(384), domain=CONTRIB),
    case("MultiHeadAttention", TOKENS, TOKENS, TOKENS, num_heads=6, domain=CONTRIB),
    case("MultiHeadAttention/small", *[x(512, 8, 32)] * 3, num_heads=4, domain=CONTRIB),
    case("CDist", x(500, 64), x(500, 64), metric="euclidean", domain=CONTRIB),
]
