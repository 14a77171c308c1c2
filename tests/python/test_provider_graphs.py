"""What the provider claims of a model, and whether the results are those of ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from provider_sessions import (
    RELEASE,
    assert_matches_cpu,
    needs_release,
    nodes_by_partition,
    open_session,
)
from small_models import assert_same, make_model, noise

import onnxruntime_ep_ferrule as provider

X = noise(2, 4)
HEADER = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "ai.onnx.ml": 3, "local": 1]>'
# An operator of ONNX Runtime's that Ferrule lacks.
FOREIGN = "com.microsoft.Inverse"
SQUARE = noise(4, 4) + 4 * np.eye(4, dtype=np.float32)


def parse(text, **weights):
    """Each node is named after its first output."""
    model = onnx.parser.parse_model(HEADER + text.replace("Foreign", FOREIGN))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    name_nodes(model.graph)
    return model


def name_nodes(graph):
    for node in graph.node:
        node.name = node.output[0]
        for attribute in node.attribute:
            name_nodes(attribute.g)


def assert_split(model, inputs, partitions, **options):
    session = open_session(model, {}, **options)
    assert_matches_cpu(session, model, inputs)
    if RELEASE >= 24:
        assert sorted(nodes_by_partition(session)) == partitions


def test_the_sample_model_runs_wholly_on_it(digits_folder):
    session = open_session(digits_folder / "digits.onnx")
    inputs = {session.get_inputs()[0].name: np.load(digits_folder / "pixels.npy")}
    assert_matches_cpu(session, digits_folder / "digits.onnx", inputs)


def test_external_weights_are_read_and_then_not_needed(non_ascii_folder):
    session = open_session(non_ascii_folder / "цифры.onnx")
    (non_ascii_folder / "веса.bin").write_bytes(b"")
    inputs = {session.get_inputs()[0].name: np.load(non_ascii_folder / "像素.npy")}
    assert session.run(None, inputs)[0].argmax(-1).tolist() == list(range(10))


def test_inputs_and_outputs_keep_their_names():
    model = parse("""g (float[n, 4] z, float[n, 4] unused, float[n, 4] a) => (q, b, z) {
        b = Sub(a, z)
        dead = Exp(b)
        q = Div(b, a)
    }""")
    session = open_session(model)
    for rows in (2, 0, 5):
        inputs = {"a": noise(rows, 4) + 9, "z": noise(rows, 4), "unused": X}
        assert_matches_cpu(session, model, inputs)


@pytest.mark.parametrize(
    "x",
    [
        X.astype(np.float16),
        X.astype(np.float64),
        X > 0,
        np.arange(8, dtype=np.int64).reshape(2, 4) << 40,
        np.array([["", "naïve"], ["模型", "a b"]], object),
        np.frombuffer(b"?" + X.tobytes(), np.float32, offset=1).reshape(2, 4),
    ],
    ids=["f16", "f64", "bool", "i64", "string", "misaligned"],
)
def test_each_type_goes_in_and_out(x):
    model = make_model("y = Concat <axis = 0> (x, w)", {"x": x}, {"w": x[::-1]})
    assert_matches_cpu(open_session(model), model, {"x": x})


@pytest.mark.parametrize("narrow", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn])
def test_narrow_weights_are_unpacked(narrow):
    w = np.array([1, 7, 0, 3, 5]).astype(narrow)
    x = np.ones(5, np.float32)
    nodes = "d = DequantizeLinear(w, scale)\n y = Mul(x, d)"
    model = make_model(nodes, {"x": x}, {"w": w, "scale": np.float32(2)}, opset=21)
    assert open_session(model).run(None, {"x": x})[0].tolist() == [2, 14, 0, 6, 10]


def test_every_kind_of_attribute():
    model = parse("""g (float[2, 4] x, string[2] words) => (y, ids) {
        shape = Shape(x)
        a = LeakyRelu <alpha = 0.25> (x)
        b = Einsum <equation = "ij->ji"> (a)
        c = Transpose <perm = [1, 0]> (b)
        d = ai.onnx.ml.Scaler <offset = [1.0], scale = [2.0]> (c)
        length = Cast <to = 7> (one)
        filler = ConstantOfShape <value = float[1] {3}> (length)
        y = Add(d, filler)
        ids = ai.onnx.ml.LabelEncoder <keys_strings = ["", "b"], values_int64s = [5, 6]> (words)
    }""")
    model.graph.input.append(onnx.helper.make_tensor_value_info("one", onnx.TensorProto.FLOAT, [1]))
    inputs = {"x": X, "words": np.array(["b", ""], object), "one": np.ones(1, np.float32)}
    assert_matches_cpu(open_session(model), model, inputs)


def test_a_scalar_and_an_input_of_unknown_rank():
    model = parse("g (float s, float[] x) => (y) { y = Mul(x, s) }")
    session = open_session(model)
    for x in (X, noise(3), noise(2, 1, 2)):
        assert_matches_cpu(session, model, {"s": np.array(2, np.float32), "x": x})


def test_an_initializer_that_is_an_input_can_be_overridden():
    model = parse("g (float[2, 4] x, float[4] w) => (y) { y = Add(x, w) }", w=noise(4))
    session = open_session(model)
    for inputs in ({"x": X}, {"x": X, "w": -noise(4)}, {"x": X}):
        assert_matches_cpu(session, model, inputs)


def test_a_local_function_is_inlined():
    model = parse("""g (float[2, 4] x) => (y) { a = Neg(x) y = local.Twice(a) }
        <domain: "local", opset_import: ["": 21]> Twice (p) => (q) { q = Add(p, p) }""")
    assert_matches_cpu(open_session(model), model, {"x": X})


def test_sequences_inside_a_partition():
    model = parse("""g (float[2, 4] x) => (y) {
        parts = SplitToSequence <axis = 1> (x)
        y = ConcatFromSequence <axis = 0> (parts)
    }""")
    assert_matches_cpu(open_session(model), model, {"x": X})


def test_a_missing_operator_splits_the_model_as_little_as_it_can():
    model = parse("""g (float[4, 4] x) => (y) {
        a = Neg(x)
        i = Foreign(a)
        b = Mul(i, a)
        c = Add(x, x)
        j = Foreign(c)
        k = Foreign(x)
        d = Sub(k, c)
        y = Sum(b, j, d)
    }""")
    assert_split(model, {"x": SQUARE}, [["a", "c", "d"], ["b", "y"]])
    with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
        open_session(model)


def test_a_quantised_weight_stays_with_its_reader():
    model = parse(
        """g (float[4, 4] x) => (y) {
            d = DequantizeLinear(w, scale)
            a = Neg(x)
            i = Foreign(a)
            y = Add(i, d)
        }""",
        w=np.arange(4, dtype=np.int8),
        scale=np.array(0.5, np.float32),
    )
    assert_split(model, {"x": SQUARE}, [["a"], ["d", "y"]])


def test_a_known_operator_that_cannot_be_lowered_is_left_and_the_log_says_why(capfd):
    deep = np.ones([1] * 40, np.float32)
    model = parse(
        """g (float[2, 4] x) => (y) {
            a = Neg(x)
            b = Exp(a)
            c = Add(b, deep)
            y = Reshape(c, flat)
        }""",
        deep=deep,
        flat=np.array([-1]),
    )
    assert_split(model, {"x": X}, [["a", "b"]])
    options = provider.session_options()
    options.log_severity_level = 1
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    (line,) = (line for line in capfd.readouterr().err.splitlines() if 'Left Add "c"' in line)
    assert "rank" in line


def test_sequences_and_maps_at_the_border_are_left():
    model = parse("""g (seq(float[2, 4]) items, int64 at) => (parts, maps) {
        x = SequenceAt(items, at)
        a = Neg(x)
        parts = SplitToSequence(a)
        maps = ai.onnx.ml.ZipMap <classlabels_int64s = [1, 2, 3, 4]> (a)
    }""")
    assert_split(model, {"items": [X, -X], "at": np.array(1)}, [["a"]])


BRANCHES = """g (float[4, 4] x, bool flag) => (y) {
    a = Neg(x)
    b = If <
        then_branch = t () => (float[4, 4] p) { m = Mul(a, w) p = %s(m) },
        else_branch = e () => (float[4, 4] q) <float[1] own = {3}> { q = Add(x, own) }
    > (flag)
    y = Abs(b)
}"""


@pytest.mark.parametrize("flag", [True, False])
def test_an_if_is_taken_whole(flag):
    model = parse(BRANCHES % "Tanh", w=noise(4))
    pieces = [["a"], ["m", "p"], ["q"], ["y"]] if RELEASE >= 25 else [["a"], ["y"]]
    inputs = {"x": SQUARE, "flag": np.array(flag)}
    assert_split(model, inputs, [["a", "b", "y"]] if RELEASE >= 27 else pieces)


@needs_release(25)
@pytest.mark.parametrize("flag", [True, False])
def test_the_branches_of_an_if_that_is_left_are_taken(flag):
    model = parse(BRANCHES % "Foreign", w=noise(4))
    assert_split(model, {"x": SQUARE, "flag": np.array(flag)}, [["a"], ["m"], ["q"], ["y"]])


@pytest.mark.parametrize("factor", ["v", "x"], ids=["closed", "capturing"])
def test_nested_loops(factor):
    body = "(int64 {0}, bool go{0}, float[2, 4] {1}) => (bool more{0}, float[2, 4] {2})".format
    model = parse(
        f"""g (float[2, 4] x, int64 count) => (y) {{
        a = Tanh(x)
        y = Loop <body = outer {body("i", "u", "r")} {{
            morei = Identity(goi)
            r = Loop <body = inner {body("j", "v", "s")} {{
                morej = Identity(goj)
                s = Add(v, {factor})
            }}> (i, goi, u)
        }}> (count, , a)
    }}""".replace(", ,", ', "",')
    )
    session = open_session(model) if RELEASE >= 27 else open_session(model, {})
    for count in (0, 3):
        assert_matches_cpu(session, model, {"x": X, "count": np.array(count)})


def test_a_bad_input_is_an_error_that_names_the_node_and_the_session_goes_on():
    model = parse("g (float[2, 4] x, int64[n] at) => (y) { y = Gather(x, at) }")
    session = open_session(model, {})
    with pytest.raises(Exception, match=r"Ferrule: .*'y'.*7"):
        session.run(None, {"x": X, "at": np.array([7])})
    assert session.get_providers()[0] == provider.get_ep_name()
    assert_matches_cpu(session, model, {"x": X, "at": np.array([1])})


def test_bound_outputs_are_written_in_place():
    session = open_session(parse("g (float[2, 4] x) => (float[2, 4] y) { y = Neg(x) }"))
    y = np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert_same(y, -X)


@pytest.mark.parametrize(
    "options", [{}, {"num_streams": 2}, {"disable_dynamic_shapes": True}], ids=str
)
def test_concurrent_runs_each_get_their_own_result(options):
    w = noise(64, 64)
    session = open_session(parse("g (float[n, 64] x) => (y) { y = MatMul(x, w) }", w=w), **options)

    def run(job):
        x = noise(1 + job % 7, 64) + job % 5
        assert_same(session.run(None, {"x": x})[0], x @ w, atol=1e-4)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, range(300)))


def test_what_the_gpu_refuses_is_left(monkeypatch):
    monkeypatch.setenv("FERRULE_OPENCL_DEVICES", "all")
    model = parse("""g (float[2, 4] x) => (y) {
        a = Neg(x)
        wide = Cast <to = 11> (a)
        root = Exp(wide)
        b = Cast <to = 1> (root)
        y = Neg(b)
    }""")
    assert_split(model, {"x": X}, [["a"], ["y"]], device_type="GPU")
