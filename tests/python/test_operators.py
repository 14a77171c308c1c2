"""What the node test cases leave out: older opsets, generated windows, limits and bad nodes."""

import itertools

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from onnx import helper
from small_models import assert_same, compile_model, make_model, noise, run, run_model

import ferrule

generated = settings(deadline=None, derandomize=True, max_examples=200)


def assert_matches_onnxruntime(nodes, inputs, weights=None, **options):
    for dynamic in (False, True):
        model = make_model(nodes, inputs, weights, dynamic=dynamic, **options)
        expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
        for actual, wanted in zip(run_model(model, inputs), expected, strict=True):
            assert_same(actual, wanted)


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (7, "y = Clip <min = -0.5, max = 0.25> (x)"),
        (7, "y = Slice <starts = [1, -3], ends = [100, -1], axes = [1, 3]> (x)"),
        (7, "y = Pad <pads = [0, 0, 1, 2, 0, 0, -1, 3], value = 1.5> (x)"),
        (7, 'y = Pad <pads = [0, 0, 1, 2, 0, 0, 2, 3], mode = "reflect"> (x)'),
        (7, "y = Upsample <scales = [1.0, 1.0, 2.0, 1.5]> (x)"),
        (7, 'y = Upsample <scales = [1.0, 1.0, 2.0, 3.0], mode = "linear"> (x)'),
        (7, "y = Dropout <ratio = 0.3> (x)"),
        (11, "y = Softmax(x)"),
        (11, "y = LogSoftmax <axis = 2> (x)"),
        (11, "y = Unsqueeze <axes = [-1, 0]> (x)"),
        (11, "first, y = Split <axis = 3, split = [2, 3]> (x)"),
        (11, "y = ReduceSum <axes = [3, 1], keepdims = 0> (x)"),
        (13, "first, y = Split <axis = 2> (x)"),
        (13, "y = ReduceMean <axes = [-1]> (x)"),
    ],
)
def test_older_opsets(opset, node):
    assert_matches_onnxruntime(node, {"x": noise(2, 3, 4, 5)}, opset=opset)


@st.composite
def windows(draw):
    """The attributes of a window, and the spatial shape of an input that it fits."""
    rank = draw(st.integers(1, 3))

    def each(low, high):
        return np.array(draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank)))

    sizes, dilations = each(1, 4), each(1, 2)
    attributes = {
        "kernel_shape": sizes,
        "strides": each(1, 3),
        "dilations": dilations,
        "pads": np.concatenate([each(0, 3) % sizes, each(0, 3) % sizes]),
    }
    shape = (sizes - 1) * dilations + each(1, 5)
    return {name: values.tolist() for name, values in attributes.items()}, shape.tolist()


@generated
@given(windows(), st.sampled_from(["Conv", "ConvTranspose"]), st.integers(1, 3), st.booleans())
def test_convolutions(window, op_type, groups, pads_output):
    attributes, shape = window
    channels = (3 * groups, 2) if op_type == "Conv" else (2 * groups, 3)
    if op_type == "ConvTranspose" and pads_output:
        attributes["output_padding"] = [stride - 1 for stride in attributes["strides"]]
    node = helper.make_node(op_type, ["x", "w", "b"], ["y"], group=groups, **attributes)
    weights = {"w": noise(*channels, *attributes["kernel_shape"]) / 4, "b": noise(3 * groups)}
    assert_matches_onnxruntime([node], {"x": noise(2, 2 * groups, *shape)}, weights)


@generated
@given(windows(), st.sampled_from(["MaxPool", "AveragePool"]), st.booleans())
def test_pools(window, op_type, ceil_mode):
    attributes, shape = window
    node = helper.make_node(op_type, ["x"], ["y"], ceil_mode=ceil_mode, **attributes)
    assert_matches_onnxruntime([node], {"x": noise(2, 3, *shape)}, opset=19)


@generated
@given(
    st.lists(st.tuples(st.integers(-2, 9), st.integers(-2, 9)), min_size=3, max_size=3),
    st.sampled_from(["constant", "edge", "reflect", "wrap"]),
)
def test_pads_crop_first_and_may_be_longer_than_the_input(pads, mode):
    x = noise(3, 4, 5)
    crops = np.maximum(-np.array(pads), 0)
    cropped = x[tuple(slice(a, n - b) for (a, b), n in zip(crops, x.shape, strict=True))]
    assume(cropped.size > 0)
    y = run(f'y = Pad <mode = "{mode}"> (x, pads)', {"x": x}, {"pads": np.array(pads).T.ravel()})
    assert_array_equal(y, np.pad(cropped, np.maximum(pads, 0), mode), strict=True)


@pytest.mark.parametrize(
    ("coordinates", "sampling", "scales"),
    list(
        itertools.product(
            ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"],
            ["linear", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"],
            [(2, 3), (0.5, 1.5), (0.2, 1)],
        )
    ),
)
def test_resize(coordinates, sampling, scales):
    mode = {"mode": "linear"} if sampling == "linear" else {"nearest_mode": sampling}
    node = helper.make_node(
        "Resize", ["x", "", "scales"], ["y"], coordinate_transformation_mode=coordinates, **mode
    )
    weights = {"scales": np.float32([1, 1, *scales])}
    assert_matches_onnxruntime([node], {"x": noise(2, 3, 5, 8)}, weights)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_reals_are_computed_in_f32_and_rounded_once(dtype):
    x = np.ones((1, 4096), dtype)  # a sum kept in 16 bits would stop at 2048 or 256
    assert_same(run("y = MatMul(x, w)", {"x": x}, {"w": x.T}), np.full((1, 1), 4096, dtype))


@pytest.mark.parametrize(
    ("between", "is_rounded"),
    [
        ("b = Identity(a)", False),
        ("b = Transpose(a)", False),
        ("b = Where(yes, a, x)", False),
        ("wide = Cast <to = 1> (a)\nb = Cast <to = 10> (wide)", True),
        ("wide = Cast <to = 1> (a)\nb = CastLike(wide, x)", True),
    ],
)
def test_f16_is_rounded_at_outputs_and_casts_but_not_between_operators(between, is_rounded):
    inputs = {"x": np.float16([2048]), "yes": np.array([True])}  # f16 has no 2049
    nodes = f"a = Add(x, one)\n{between}\ny = Sub(b, x)"
    a, y = run_model(make_model(nodes, inputs, {"one": np.float16(1)}, outputs=("a", "y")), inputs)
    assert_same(a, np.float16([2048]), rtol=0, atol=0)
    assert_same(y, np.float16([0 if is_rounded else 1]), rtol=0, atol=0)


def test_non_zero_has_as_many_columns_as_each_run_finds():
    compiled = compile_model(make_model("y = NonZero(x)", {"x": noise(9, 11)}))
    for threshold in (0, 100, -100, 1):
        x = np.where(noise(9, 11) > threshold, noise(9, 11), 0)
        assert_same(compiled({"x": x})["y"], np.array(np.nonzero(x)))


@pytest.mark.parametrize("size", [1, 100_000])
def test_random_numbers_differ_between_nodes_and_between_runs(size):
    draw = f"RandomNormal <shape = [{size}]> ()"
    compiled = compile_model(make_model(f"a = {draw}\nb = {draw}", {}, outputs=("a", "b")))
    draws = [results[name][0] for results in (compiled({}), compiled({})) for name in "ab"]
    assert len(set(draws)) == 4


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormalLike <mean = 3.0, scale = 2.0, seed = 1.0>", 3, 2),
        ("RandomUniformLike <low = -1.0, high = 5.0, seed = 1.0>", 2, 6 / 12**0.5),
    ],
)
def test_seeded_random_numbers_repeat_and_follow_their_distribution(node, mean, deviation):
    first, second = (run(f"y = {node} (x)", {"x": noise(400, 400)}) for _ in range(2))
    assert_array_equal(first, second)
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.02)


@pytest.mark.parametrize(
    ("node", "indices"),
    [
        ("y = Gather(x, i)", [0, 3]),
        ("y = Gather(x, i)", -4),
        ("y = Gather(x, i)", 2**63 - 1),
        ("y = GatherElements(x, i)", [[3]]),
        ("y = GatherND(x, i)", [[0, -4]]),
        ("y = ScatterElements(x, i, x)", np.full((3, 3), 3)),
        ("y = ScatterND(x, i, x)", [[0], [1], [3]]),
    ],
)
@pytest.mark.parametrize("is_weight", [False, True])
def test_an_index_out_of_range_is_an_error(node, indices, is_weight):
    data, index = {"x": noise(3, 3)}, {"i": np.array(indices)}
    with pytest.raises(ferrule.Error, match=r"node '\w+' .* index -?\d+ is out of range"):
        run(node, *((data, index) if is_weight else (data | index,)))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_model_and_its_request_outlive_an_index_out_of_range(dynamic):
    nodes = "[lookup] rows = Gather(table, i)\ny = MatMul(rows, table)"
    table, good = noise(3, 3), {"i": np.array([2, -3])}
    compiled = compile_model(make_model(nodes, good, {"table": table}, dynamic=dynamic))
    for infer in (compiled, compiled.create_infer_request().infer):
        with pytest.raises(ferrule.Error, match=r"'lookup'.*index 3 is out of range"):
            infer({"i": [0, 3]})
        assert_same(infer(good)["y"], table[[2, 0]] @ table)


@pytest.mark.parametrize("index", [2, -3])
def test_a_constant_index_is_checked_against_each_run(index):
    model = make_model("y = Gather(x, i)", {"x": noise(3, 4)}, {"i": index}, dynamic=True)
    compiled = compile_model(model)
    assert_same(compiled({"x": noise(3, 4)})["y"], noise(3, 4)[index])
    with pytest.raises(ferrule.Error, match="Gather"):
        compiled({"x": noise(2, 4)})


@pytest.mark.parametrize("length", [4, 6])
def test_the_lengths_of_a_split_are_checked_against_each_run(length):
    model = make_model("z, y = Split(x, parts)", {"x": noise(5)}, {"parts": [2, 3]}, dynamic=True)
    compiled = compile_model(model)
    assert_same(compiled({"x": noise(5)})["y"], noise(5)[2:])
    with pytest.raises(ferrule.Error, match="Split"):
        compiled({"x": noise(length)})


@pytest.mark.parametrize(
    ("node", "error"),
    [
        ("y = Relu <slope = 2.0> (x)", "the attribute 'slope' is not supported"),
        ("y = Relu(x, x)", r"input 1 \('x'\) is not supported"),
        ("y, z = Relu(x)", r"output 1 \('z'\) is not supported"),
        ("y = Add(x)", "input 1 is missing"),
        ("y = Add(x, list)", "types differ: f32 and i64"),
        ("y = Concat(x, x)", "the attribute 'axis' is missing"),
        ("y = Concat <axis = 0> (x, w)", r"cannot join \[1,2,3,4\] and \[4,3,1,1\]"),
        ('y = Softmax <axis = "last"> (x)', "the attribute 'axis' has the wrong type"),
        ("y = Softmax <axis = 4> (x)", "axis 4 is out of range for rank 4"),
        ("y = ReduceSum(x, list)", "axis 1 is given twice"),
        ("y = MatMul(x, x)", "cannot multiply"),
        ("y = Conv(x, w)", "need 3 channels"),
        ("y = Conv <group = 0> (x, w)", "do not divide into 0 groups"),
        ("y = MaxPool <kernel_shape = [2, 2], strides = [1, 0]> (x)", "stride cannot be 0"),
        ("y = MaxPool <kernel_shape = [2, 2], pads = [1]> (x)", "expected 4 pads"),
        ("y = MaxPool <kernel_shape = [4, 4]> (x)", "too short for a window that spans 4"),
        ("y, z = Split <axis = 3> (x, list)", "the lengths add up to 2"),
        ("y = Pad(x, list)", "needs 8 pads"),
        ("y = Range(zero, zero, zero)", "step is zero"),
    ],
)
def test_a_bad_node_is_refused_by_name(node, error):
    inputs = {"x": noise(1, 2, 3, 4), "fed": np.array([0])}
    with pytest.raises(ferrule.Error, match=rf"node '\w+_0' \(\w+\): .*{error}"):
        run(node, inputs, {"w": noise(4, 3, 1, 1), "list": [1, 1], "zero": 0})


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (6, "BatchNormalization(x, x, x, x, x)"),
        (6, "Dropout(x)"),
        (6, "PRelu(x, x)"),
        (1000, "Relu(x)"),
    ],
)
def test_an_opset_that_may_mean_something_else_is_refused(opset, node):
    with pytest.raises(ferrule.Error, match=f"opset {opset}, but only 7 to"):
        run(f"y = {node}", {"x": noise(2)}, opset=opset)


def test_opset_6_runs_unless_an_attribute_shows_an_old_meaning():
    assert_same(run("y = Add(x, x)", {"x": noise(2)}, opset=6), 2 * noise(2))
    with pytest.raises(ferrule.Error, match="the attribute 'broadcast' is not supported"):
        run("y = Add <broadcast = 1> (x, x)", {"x": noise(2)}, opset=6)
