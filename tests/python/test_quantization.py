"""Quantised operators, against exact arithmetic, onnx.reference and ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from small_models import assert_same, compile_model, make_model, noise, run_model

import ferrule

f32, u8, i8 = np.float32, np.uint8, np.int8
MICROSOFT = "com.microsoft"


@pytest.fixture(params=["AVX512_VNNI", "AVX512", "AVX2_VNNI", "AVX2", "SSSE3", "NEON"])
def run_on_each_set(request):
    """Like `run_model`, for the first output."""
    core, config = ferrule.Core(), {"CPU_INSTRUCTION_SET": request.param}
    try:
        core.compile_model(
            make_model("y = Relu(x)", {"x": noise(1)}).SerializeToString(), "CPU", config
        )
    except ferrule.Error:
        pytest.skip(f"this CPU has no {request.param}")
    return lambda model, inputs: core.compile_model(model.SerializeToString(), "CPU", config)(
        inputs
    )[0]


def codes(dtype, *shape, limit=None):
    info = ml_dtypes.iinfo(dtype)
    low, high = (info.min, info.max) if limit is None else (max(info.min, -limit), limit)
    return np.random.default_rng(shape).integers(low, high + 1, shape).astype(dtype)


def scales(*shape):
    return np.asarray(np.random.default_rng(shape).uniform(0.01, 0.03, shape), f32)


def one_node(
    op_type, arguments, *, fed=(0,), dynamic=False, opset=21, outputs=("y",), **attributes
):
    """A model and its inputs. The arguments at `fed` are inputs, and the others are constant."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(arguments)]
    given = {name: np.asarray(x) for name, x in zip(names, arguments, strict=True) if name}
    inputs = {names[i]: given.pop(names[i]) for i in fed if names[i]}
    domain, _, op_type = op_type.rpartition(".")
    attributes = {name.removesuffix("_"): value for name, value in attributes.items()}
    node = helper.make_node(op_type, names, outputs, domain=domain, **attributes)
    model = make_model([node], inputs, given, opset=opset, dynamic=dynamic, outputs=outputs)
    model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
    return model, inputs


def reference(model, inputs):
    return ReferenceEvaluator(model).run(None, inputs)


def peer(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def check(oracle, model, inputs, **tolerances):
    for actual, expected in zip(run_model(model, inputs), oracle(model, inputs), strict=True):
        assert_same(actual, np.asarray(expected), **tolerances)


def assert_rounds_alike(actual, expected, step=1):
    """The same, but that a few numbers that lie almost halfway may round the other way."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    steps = np.abs(actual.astype(np.float64) - expected) / step
    assert len(np.unique(expected)) > 8
    assert steps.max() < 1.01
    assert (steps > 0.01).mean() < 0.02


INTEGERS = [
    u8,
    i8,
    np.uint16,
    np.int16,
    ml_dtypes.uint4,
    ml_dtypes.int4,
    ml_dtypes.uint2,
    ml_dtypes.int2,
]
GRANULARITIES = [
    ((), {}),
    ((1,), {}),
    ((7,), {}),
    ((5,), {"axis": -1}),
    ((3, 3, 5), {"block_size": 3}),
    ((3, 7, 2), {"axis": 2, "block_size": 4}),
]


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize(("shape", "attributes"), GRANULARITIES)
def test_quantize_and_dequantize(dtype, shape, attributes):
    parameters = [scales(*shape), codes(dtype, *shape, limit=1)]
    x = noise(3, 7, 5) * f32(ml_dtypes.iinfo(dtype).max * 0.02)
    for fed in [(), (0,), (0, 1, 2)]:
        options = {"fed": fed, "dynamic": True, "opset": 25, **attributes}
        check(reference, *one_node("QuantizeLinear", [x, *parameters], **options))
        check(
            reference,
            *one_node("DequantizeLinear", [codes(dtype, 3, 7, 5), *parameters], **options),
        )


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize(
    "dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz]
)
def test_quantize_to_small_reals(dtype, saturate):
    x = np.exp(noise(200) * 6) * np.sign(noise(200, 1)[:, 0])
    check(
        reference,
        *one_node("QuantizeLinear", [x, f32(0.5), dtype(0)], saturate=saturate),
        rtol=0,
        atol=0,
    )


@pytest.mark.parametrize(("precision", "expected"), [(0, 2048), (onnx.TensorProto.FLOAT, 2049)])
def test_the_scale_sets_the_precision_unless_the_attribute_does(precision, expected):
    arguments = [f32([2049]), np.float16(1), np.uint16(0)]
    assert run_model(*one_node("QuantizeLinear", arguments, opset=23, precision=precision)) == [
        expected
    ]


@pytest.mark.parametrize("second_zero", ["z", "other"])
@pytest.mark.parametrize("fed", [["x"], ["x", "s", "z", "other"]])
def test_a_round_trip_rounds_ties_before_it_adds_the_zero_point(run_on_each_set, fed, second_zero):
    values = {"x": np.arange(-300, 300, dtype=f32) / 4, "s": f32(0.5), "z": u8(101), "other": u8(7)}
    inputs = {name: np.asarray(values.pop(name)) for name in fed}
    nodes = f"q = QuantizeLinear(x, s, z)\ny = DequantizeLinear(q, s, {second_zero})"
    model = make_model(nodes, inputs, values, opset=21)
    assert_array_equal(run_on_each_set(model, inputs), reference(model, inputs)[0])


@pytest.mark.parametrize(
    "x", [noise(5, 33), np.abs(noise(9)), np.zeros(4, f32), f32(-3), noise(0, 2)]
)
def test_dynamic_quantization(x):
    check(peer, *one_node("DynamicQuantizeLinear", [x], dynamic=True, outputs=("y", "s", "z")))


@pytest.mark.parametrize("depth", [0, 64, 259, 5001])
@pytest.mark.parametrize(("fed", "dynamic"), [((0,), True), ((0, 1), False), ((0, 1), True)])
def test_integer_products_are_exact_at_their_largest(run_on_each_set, depth, fed, dynamic):
    a, b = np.full((4, depth), 255, u8), np.full((depth, 4), 127, i8)
    for zero_point in (0, -128):
        y = run_on_each_set(
            *one_node("MatMulInteger", [a, b, None, i8(zero_point)], fed=fed, dynamic=dynamic)
        )
        assert_same(y, np.full((4, 4), 255 * (127 - zero_point) * depth, np.int32))


@pytest.mark.parametrize("fed", [(0,), (0, 1, 2, 3)])
@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 1500), (1500, 5), (3, 1), (5,)],
        [(2, 1, 3, 700), (4, 700, 5), (2, 1, 3, 1), (4, 1, 5)],
        [(700,), (2, 700, 5), (), ()],
        [(3, 700), (700,), (), ()],
    ],
)
def test_integer_products_broadcast(shapes, fed):
    a, b, a_zero, b_zero = (codes(u8, *shape) for shape in shapes)
    arguments = [a, b, a_zero.ravel() if a_zero.ndim == 2 else a_zero, b_zero]
    (y,) = run_model(*one_node("MatMulInteger", arguments, fed=fed, dynamic=True))
    assert_same(y, (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero))


@pytest.mark.parametrize(
    ("image", "filters", "attributes"),
    [
        (
            (1, 16, 24, 24),
            (32, 16, 3, 3),
            {"pads": [1, 1, 1, 1]},
        ),  # as f32, this would be Winograd's
        ((2, 200, 6, 7), (6, 100, 3, 3), {"group": 2, "strides": [2, 1], "auto_pad": "SAME_UPPER"}),
        ((1, 2, 22, 22), (2, 1, 21, 21), {"group": 2}),
        ((1, 301, 9), (3, 301, 2), {"dilations": [2]}),
        ((1, 16, 4, 8, 8), (16, 16, 3, 3, 3), {}),
    ],
)
def test_integer_convolutions_are_exact(run_on_each_set, image, filters, attributes):
    x, w, w_zero = (
        codes(u8, *image) | 0xE0,
        codes(u8, *filters) | 0xE0,
        codes(u8, filters[0], limit=3),
    )
    y = run_on_each_set(*one_node("ConvInteger", [x, w, u8(2), w_zero], dynamic=True, **attributes))
    centered = [x - 2.0, (w.T - w_zero.astype(np.float64)).T]
    assert_same(y, reference(*one_node("Conv", centered, **attributes))[0].astype(np.int32))


@pytest.mark.parametrize(
    ("op_type", "left", "right"),
    [("MatMulInteger", (3, 700), (700, 5)), ("ConvInteger", (1, 1, 19, 19), (2, 1, 18, 18))],
)
def test_deep_integer_products_are_exact_on_the_gpu(monkeypatch, op_type, left, right):
    monkeypatch.setenv("FERRULE_OPENCL_DEVICES", "all")
    arguments = [codes(u8, *left) | 0xF0, codes(u8, *right) | 0xF0, u8(2)]
    model, inputs = one_node(op_type, arguments)
    (expected,) = reference(model, inputs)
    assert expected.min() > 2**24
    on_gpu = ferrule.Core().compile_model(model.SerializeToString(), "GPU")
    assert_same(on_gpu(inputs)[0], expected)


def test_qlinear_add_saturates(run_on_each_set):
    half, zero = f32(0.5), u8(0)
    arguments = [u8([10, 200]), half, zero, u8([20, 100]), half, zero, half, zero]
    y = run_on_each_set(*one_node(f"{MICROSOFT}.QLinearAdd", arguments, fed=(0, 3)))
    assert_same(y, u8([30, 255]))


def tensor(*shape, dtype=u8, per=()):
    """Codes, a scale and a zero point. Signed codes are small enough for the peer's 16-bit sums."""
    if dtype == i8:
        return [codes(i8, *shape, limit=63), scales(*per), np.zeros(per, i8)]
    return [codes(u8, *shape), scales(*shape).flat[0], u8(121)]


IMAGE, OUTPUT = tensor(2, 8, 9, 9), [f32(0.0713), u8(113)]
FILTERS = [*tensor(6, 4, 3, 3, dtype=i8, per=(6,)), *OUTPUT, codes(np.int32, 6, limit=999)]
GEMM = [*tensor(20, 30), *tensor(9, 20, dtype=i8, per=(9,)), codes(np.int32, 9, limit=999)]


@pytest.mark.parametrize(
    ("op_type", "arguments", "attributes"),
    [
        ("QLinearConv", IMAGE + FILTERS, {"group": 2, "pads": [1, 0, 2, 1]}),
        ("QLinearMatMul", IMAGE + tensor(9, 7, dtype=i8, per=(7,)) + OUTPUT, {}),
        (".QLinearConv", tensor(2, 9, 7, 8) + FILTERS, {"group": 2, "channels_last": 1}),
        (".QGemm", GEMM + OUTPUT, {"transA": 1, "transB": 1, "alpha": 0.75}),
        (".QLinearAdd", IMAGE + tensor(8, 1, 1) + OUTPUT, {}),
        (".QLinearMul", IMAGE + tensor(9) + OUTPUT, {}),
        (".QLinearConcat", OUTPUT + IMAGE + tensor(2, 3, 9, 9), {"axis": -3}),
        (".QLinearWhere", [noise(9, 9) > 0, *IMAGE, *tensor(9), *OUTPUT], {}),
        (".QLinearLeakyRelu", IMAGE + OUTPUT, {"alpha": 0.3}),
        (".QLinearSigmoid", [*IMAGE, f32(1 / 256), u8(0)], {}),
        (".QLinearSoftmax", [*IMAGE, f32(1 / 256), u8(0)], {"opset_": 13, "axis": 1}),
        (".QLinearAveragePool", IMAGE + OUTPUT, {"kernel_shape": [3, 2], "pads": [1, 1, 1, 1]}),
        (".QLinearAveragePool", IMAGE + OUTPUT, {"kernel_shape": [2, 2], "channels_last": 1}),
        (".QLinearGlobalAveragePool", tensor(2, 3, 3, 50) + OUTPUT, {"channels_last": 1}),
    ],
)
def test_layers_on_codes(op_type, arguments, attributes):
    op_type = op_type.replace(".", f"{MICROSOFT}.")
    fed = (2,) if op_type.endswith("Concat") else (0,)
    model, inputs = one_node(op_type, arguments, fed=fed, dynamic=True, **attributes)
    assert_rounds_alike(run_model(model, inputs)[0], peer(model, inputs)[0])


def test_products_with_real_results():
    (a, a_scale, a_zero), (b, b_scale, b_zero) = IMAGE, tensor(9, 7, dtype=i8, per=(7,))
    for op_type, arguments, attributes in [
        ("QGemm", GEMM, {"transA": 1, "transB": 1, "alpha": 0.75}),
        ("DynamicQuantizeMatMul", [noise(2, 5, 9), b, b_scale, b_zero, noise(7)], {}),
        ("MatMulIntegerToFloat", [a, b, a_scale, b_scale, a_zero, b_zero, noise(7)], {}),
    ]:
        check(peer, *one_node(f"{MICROSOFT}.{op_type}", arguments, dynamic=True, **attributes))


@pytest.mark.parametrize("per", [(2,), (2, 20)])
@pytest.mark.parametrize(("steps", "tolerance"), [(1, 1e-5), (6, 0.02)])
def test_dynamic_quantize_lstm(per, steps, tolerance):
    """After the first step the peer also rounds the state to 8 bits, which Ferrule keeps real."""
    (w, *w_parameters), (r, *r_parameters) = (tensor(2, n, 20, dtype=i8, per=per) for n in (7, 5))
    arguments = [noise(steps, 3, 7), w, r, noise(2, 40), *[None] * 4, *w_parameters, *r_parameters]
    options = {"outputs": ("y", "h", "c"), "direction": "bidirectional", "hidden_size": 5}
    model, inputs = one_node(f"{MICROSOFT}.DynamicQuantizeLSTM", arguments, dynamic=True, **options)
    check(peer, model, inputs, atol=tolerance)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", ["none", "packed", "real"])
@pytest.mark.parametrize("grouped", [False, True])
def test_matmul_n_bits(bits, zeros, grouped):
    depth, columns, blocks, size = 75, 6, 5, 16

    def pack(numbers):
        return reference(*one_node("Pack", [numbers], opset=29, bits=bits))[0]

    weights, zero = (codes(u8, columns, n, limit=2**bits - 1) for n in (blocks * size, blocks))
    given = {"none": None, "packed": pack(zero), "real": zero + f32(0.25)}[zeros]
    zero = {"none": np.full_like(zero, 2 ** (bits - 1)), "packed": zero, "real": given}[zeros]
    groups = np.arange(depth, dtype=np.int32) // size
    groups = np.random.default_rng(0).permutation(groups) if grouped else groups
    a, scale, bias = noise(2, 3, depth), scales(columns, blocks), noise(columns)
    expected = a @ ((weights[:, :depth].astype(f32) - zero[:, groups]) * scale[:, groups]).T + bias

    packed = pack(weights).reshape(columns, blocks, -1)
    arguments = [a, packed, scale.ravel(), given, groups if grouped else None, bias]
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": size}
    for fed, dynamic in [((0,), True), (range(6), False)]:
        model, inputs = one_node(
            f"{MICROSOFT}.MatMulNBits", arguments, fed=fed, dynamic=dynamic, **attributes
        )
        assert_same(run_model(model, inputs)[0], expected, atol=1e-4)
    if bits == 4 and not grouped:
        assert_same(peer(model, inputs)[0], expected, atol=1e-4)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4(quant_type):
    arguments = [noise(4, 33), codes(u8, 116), 1 + scales(15)]
    attributes = {"K": 33, "N": 7, "block_size": 16, "quant_type": quant_type}
    check(peer, *one_node(f"{MICROSOFT}.MatMulBnb4", arguments, **attributes))


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("data", "blocks", "zeros", "attributes"),
    [
        (codes(ml_dtypes.int4, 9, 40), (9, 3), (9, 3), {}),
        (
            codes(ml_dtypes.uint4, 40, 2, 9),
            (3, 2, 9),
            (3, 2, 9),
            {"quantize_axis": 0, "gather_axis": -1},
        ),
        (codes(ml_dtypes.uint4, 3, 40), (3, 3), (3, 3), {"gather_axis": 1}),
        (codes(u8, 9, 40), (9, 3), (9, 3), {"bits": 8}),
        (codes(u8, 9, 24), (9, 3), (9, 2), {"bits": 4}),
        (codes(u8, 9, 12), (9, 3), (9, 1), {"bits": 2}),
    ],
)
def test_gather_block_quantized(data, blocks, zeros, attributes, has_zeros):
    indices = np.int32([[0, 8, -1], [99, 3, -20]])
    arguments = [data, indices, scales(*blocks), codes(data.dtype, *zeros) if has_zeros else None]
    op_type = f"{MICROSOFT}.GatherBlockQuantized"
    check(peer, *one_node(op_type, arguments, fed=(1,), dynamic=True, block_size=16, **attributes))


@pytest.mark.parametrize("output_type", [onnx.TensorProto.UINT8, onnx.TensorProto.UINT32])
@pytest.mark.parametrize(
    ("radix", "group_size"), [(2, 1), (8, 1), (256, 1), (3, 5), (3, 39), (256, 7)]
)
def test_pack_and_unpack(radix, group_size, output_type):
    x = codes(u8, 2, 43, 3, limit=radix - 1)
    options = {"opset": 29, "axis": 1, "radix": radix, "group_size": group_size}
    model, inputs = one_node("Pack", [x], dynamic=True, output_type=output_type, **options)
    (packed,) = run_model(model, inputs)
    assert_same(packed, reference(model, inputs)[0])
    for fed in [(), (0,)]:
        assert_same(
            run_model(*one_node("Unpack", [packed, np.int64(43)], fed=fed, **options))[0], x
        )


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_gguf_formats(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    model, inputs = one_node(
        "DequantizePacked", [codes(u8, 40 * size)], opset=29, format=name, shape=[20, 2 * elements]
    )
    if name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3")):
        with pytest.raises(ferrule.Error, match=f"'{name}' is not supported"):
            compile_model(model)
    else:
        with np.errstate(all="ignore"):
            check(reference, model, inputs, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("op_type", "arguments", "attributes", "message"),
    [
        ("QuantizeLinear", [noise(2, 3), scales(4)], {}, "axis 1|broadcast"),
        ("QuantizeLinear", [noise(2, 1), scales(4)], {}, "axis 1|reshape"),
        ("QuantizeLinear", [noise(2, 8), scales(2, 3)], {"block_size": 4}, "each block|reshape"),
        ("QuantizeLinear", [noise(2), f32(1), u8(0)], {"output_dtype": 3}, "output_dtype"),
        ("DequantizeLinear", [codes(u8, 2), f32(1), i8(0)], {}, "zero point is i8"),
        ("MatMulInteger", [codes(u8, 2, 600), codes(u8, 599, 2)], {}, "cannot multiply"),
        ("MatMulInteger", [noise(2, 2), codes(u8, 2, 2)], {}, "expected u8 or i8"),
        ("Pack", [u8([1, 8])], {"bits": 3}, "8 is out of range"),
        ("Pack", [u8([1])], {"radix": 2, "group_size": 63}, "63 bits"),
        ("Unpack", [u8([243]), np.int64(5)], {"radix": 3, "group_size": 5}, "3 is out of range"),
        ("Unpack", [u8([1, 2]), np.int64(9)], {"bits": 4}, "take 5 words"),
        (
            "DequantizePacked",
            [codes(u8, 17)],
            {"format": "gguf:q4_0", "shape": [32]},
            "18 bytes|reshape",
        ),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_bad_input_names_the_node(op_type, arguments, attributes, message, dynamic):
    with pytest.raises(ferrule.Error, match=f"{op_type}.*({message})"):
        run_model(*one_node(op_type, arguments, opset=29, dynamic=dynamic, **attributes))


def small_network():
    """Its averages are of nine codes. Those of four would often be ties, which rounding decides."""
    nodes = """
        a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
        b = LeakyRelu(a)
        c = Conv(b, w2)
        d = Sigmoid(c)
        e = Mul(b, d)
        f = Add(e, a)
        g = MaxPool<kernel_shape = [3, 3], strides = [3, 3]>(f)
        h = AveragePool<kernel_shape = [3, 3], strides = [3, 3]>(f)
        i = Concat<axis = 1>(g, h)
        j = GlobalAveragePool(i)
        k = Flatten(j)
        l = MatMul(k, w3)
        y = Gemm<transB = 1>(l, w4, b4)
    """
    shapes = {
        "w1": (16, 3, 3, 3),
        "b1": (16,),
        "w2": (16, 16, 1, 1),
        "w3": (32, 24),
        "w4": (50, 24),
        "b4": (50,),
    }
    inputs = {"x": noise(8, 3, 9, 9)}
    model = make_model(nodes, inputs, {name: noise(*shape) / 4 for name, shape in shapes.items()})
    return onnx.shape_inference.infer_shapes(model), inputs


class Calibration:
    def __init__(self, inputs):
        self.feeds = [inputs]

    def get_next(self):
        return self.feeds.pop() if self.feeds else None


@pytest.fixture(scope="module", params=["dynamic", "QDQ", "QOperator", "four_bit"])
def quantized_network(request, tmp_path_factory):
    model, inputs = small_network()
    path = tmp_path_factory.mktemp("quantized") / "model.onnx"
    # Full-range weights would saturate the peer's 16-bit sums on CPUs without VNNI.
    options = {"per_channel": True, "reduce_range": True}
    if request.param == "dynamic":
        quantization.quantize_dynamic(model, path, **options)
    elif request.param == "four_bit":
        quantizer = MatMulNBitsQuantizer(model, block_size=16)
        quantizer.process()
        onnx.save(quantizer.model.model, path)
    else:
        form = quantization.QuantFormat[request.param]
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            model, path, Calibration(inputs), form, activation_type=unsigned, **options
        )
    model = onnx.load(path)
    expected = {
        "dynamic": "ConvInteger",
        "QDQ": "QuantizeLinear",
        "QOperator": "QGemm",
        "four_bit": "MatMulNBits",
    }
    assert expected[request.param] in {node.op_type for node in model.graph.node}
    return model, inputs, peer(model, inputs)[0]


def test_files_from_onnx_runtimes_quantizers(run_on_each_set, quantized_network):
    model, inputs, expected = quantized_network
    assert_rounds_alike(run_on_each_set(model, inputs), expected, step=np.ptp(expected) / 250)


def kernels_of(model, inputs):
    compiled = ferrule.Core().compile_model(model.SerializeToString(), "CPU", {"PERF_COUNT": True})
    request = compiled.create_infer_request()
    request.infer(inputs)
    return [step.exec_type for step in request.profiling_info if step.exec_type != "copy"]


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("activations", ["QUInt8", "QInt8"])
def test_static_files_stay_in_eight_bits(form, activations, tmp_path):
    model, inputs = small_network()
    quantization.quantize_static(
        model,
        tmp_path / "model.onnx",
        Calibration(inputs),
        quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        per_channel=True,
    )
    kernels = kernels_of(onnx.load(tmp_path / "model.onnx"), inputs)
    assert [name for name in kernels if not name.startswith("int8_")] == []
    assert (kernels.count("int8_direct"), kernels.count("int8_product")) == (2, 2)


def test_a_dynamically_quantised_layer_is_one_step(tmp_path):
    inputs = {"x": noise(5, 32)}
    weights = {"w": noise(32, 24), "b": noise(24)}
    model = make_model("p = MatMul(x, w)\nq = Add(p, b)\ny = Relu(q)", inputs, weights)
    quantization.quantize_dynamic(onnx.shape_inference.infer_shapes(model), tmp_path / "model.onnx")
    assert kernels_of(onnx.load(tmp_path / "model.onnx"), inputs) == ["int8_product"]
    arguments = [inputs["x"], *tensor(32, 24, dtype=i8, per=(24,)), weights["b"]]
    contrib = one_node(f"{MICROSOFT}.DynamicQuantizeMatMul", arguments)
    assert kernels_of(*contrib) == ["int8_product"]


@pytest.mark.parametrize("reader", ["y = Add(x, w)", "branch"])
def test_weights_that_no_kernel_takes_are_decoded_once(reader):
    if reader == "branch":
        body = "g () => (float[20, 20] z) { z = Add(x, w) }"
        reader = f"y = If <then_branch = {body}, else_branch = {body}> (c)"
    inputs = {"x": noise(20, 20), "c": np.array(True)}
    weights = {"q": codes(i8, 20, 20), "s": scales(20)}
    model = make_model(f"v = DequantizeLinear(q, s)\nw = Transpose(v)\n{reader}", inputs, weights)
    assert_same(run_model(model, inputs)[0], inputs["x"] + (weights["q"] * weights["s"]).T)
    assert kernels_of(model, inputs) == ["chain"]


@pytest.mark.parametrize("has_past", [False, True])
def test_qattention(has_past):
    (x, x_scale, x_zero), (w, w_scale, w_zero) = tensor(2, 5, 8), tensor(8, 24, dtype=i8, per=(24,))
    mask, past = (None, noise(2, 2, 2, 3, 4)) if has_past else (np.int32([5, 3]), None)
    arguments = [x, w, noise(24), x_scale, w_scale, mask, x_zero, w_zero, past]
    options = {"num_heads": 2, "unidirectional": int(has_past), "outputs": "yp"[: 1 + has_past]}
    check(peer, *one_node(f"{MICROSOFT}.QAttention", arguments, dynamic=True, **options), atol=1e-4)


def test_qembed_layer_normalization():
    parts = [tensor(*shape) for shape in [(9, 8), (6, 8), (2, 8), (8,), (8,)]]
    tables, part_scales, zeros = zip(*parts, strict=True)
    words, segments = np.int32([[1, 8, 0], [4, 4, 2]]), np.int32([[0, 0, 1], [0, 1, 1]])
    arguments = [words, segments, *tables, 1 - segments, *part_scales, *zeros]
    op_type = f"{MICROSOFT}.QEmbedLayerNormalization"
    check(peer, *one_node(op_type, arguments, fed=(0, 1, 7), dynamic=True, outputs=("y", "m")))
