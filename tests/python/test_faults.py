"""Kinds of wrong result that users of other runtimes have reported."""

import numpy as np
import pytest
from small_models import assert_same, compile_model, make_model, noise, run, run_model

import ferrule

pytestmark = pytest.mark.parametrize("dynamic", [False, True])

LARGE = np.array([2**33, 2**34, 2**35, 5, 2**60 + 7])


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("y = CumSum(x, zero)", np.cumsum(LARGE)),
        ("y = ReduceSum(x)", LARGE.sum(keepdims=True)),
        ("y = ReduceMax(x)", LARGE.max(keepdims=True)),
        ("y = ReduceMean(x)", LARGE.sum(keepdims=True) // 5),
        ("y = Add(x, x)", LARGE + LARGE),
        ("y = Relu(x)", LARGE),
        ("y = Clip(x, zero, high)", np.minimum(LARGE, 2**60 + 1)),
        ("y = MatMul(x, ones)", LARGE.sum()),
        ("y = Greater(x, high)", LARGE > 2**60 + 1),
    ],
)
def test_64_bit_integers_keep_every_bit(node, expected, dynamic):
    weights = {"zero": 0, "high": 2**60 + 1, "ones": np.ones(5, np.int64)}
    assert_same(run(node, {"x": LARGE}, weights, dynamic=dynamic), expected)


def test_a_running_total_goes_past_32_bits(dynamic):
    x = np.array([2**33, 2**34, 2**35, 5, 7])
    y = run("y = CumSum(x, zero)", {"x": x}, {"zero": 0}, dynamic=dynamic)
    assert_same(y, np.array([8589934592, 25769803776, 60129542144, 60129542149, 60129542156]))


@pytest.mark.parametrize(
    ("node", "x", "expected"),
    [
        ("ReduceLogSumExp(x, last)", [[100, 88, 50], [200, -10, 1]], [[100.00001], [200]]),
        ("ReduceLogSumExp(x, last)", [[-np.inf, -np.inf], [np.inf, 0]], [[-np.inf], [np.inf]]),
        ("ReduceL2(x, last)", [[3e30, 4e30], [0, 0]], [[5e30], [0]]),
        ("LpNormalization(x)", [[3e30, 4e30]], [[0.6, 0.8]]),
        ("Softmax(x)", [1000, 1000, -1000], [0.5, 0.5, 0]),
        ("LogSoftmax(x)", [1000, 0], [0, -1000]),
        ("Softplus(x)", [200, -200], [200, 0]),
        ("Mish(x)", [200, -200], [200, 0]),
        ("Sigmoid(x)", [200, -200], [1, 0]),
        ("Tanh(x)", [200, -200], [1, -1]),
    ],
)
def test_nothing_overflows_inside_a_formula(node, x, expected, dynamic):
    y = run(f"y = {node}", {"x": np.float32(x)}, {"last": [-1]}, dynamic=dynamic)
    assert_same(y, np.float32(expected), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("rank", [1, 2])
def test_an_average_counts_the_pads_but_not_what_overhangs_them(rank, dynamic):
    window = f"kernel_shape = {[7] * rank}, strides = {[3] * rank}, pads = {[3, 3] * rank}"
    node = f"y = AveragePool <{window}, ceil_mode = 1, count_include_pad = 1> (x)"
    y = run(node, {"x": np.ones([1, 1] + [9] * rank, np.float32)}, dynamic=dynamic)
    line = np.float32([4 / 7, 1, 6 / 7, 1 / 2])
    assert_same(y[0, 0], line if rank == 1 else np.outer(line, line))


def test_zeros_from_a_pad_take_part_in_a_max_pool(dynamic):
    nodes = """
        padded = Pad(x, pads)
        y = MaxPool <kernel_shape = [3, 3]> (padded)"""
    x = np.full((1, 1, 3, 3), -1, np.float32)
    y = run(nodes, {"x": x}, {"pads": [0, 0, 1, 1] * 2}, dynamic=dynamic)
    assert_same(y[0, 0], np.float32([[0, 0, 0], [0, -1, 0], [0, 0, 0]]))


def test_a_chain_of_nodes_that_do_nothing_gives_its_input(dynamic):
    nodes = """
        same = Cast <to = 1> (x)
        factor = Div(one, one)
        y = Mul(same, factor)"""
    y = run(nodes, {"x": noise(2, 3)}, {"one": np.float32(1)}, dynamic=dynamic)
    assert_same(y, noise(2, 3), rtol=0, atol=0)


def test_a_fusion_keeps_a_value_that_is_an_output(dynamic):
    nodes = """
        product = MatMul(x, w)
        biased = Add(product, b)
        y = Relu(biased)"""
    x, w, b = noise(4, 8), noise(8, 16), noise(16)
    model = make_model(nodes, {"x": x}, {"w": w, "b": b}, outputs=("product", "y"), dynamic=dynamic)
    product, y = run_model(model, {"x": x})
    assert_same(product, x @ w)
    assert_same(y, np.maximum(x @ w + b, 0))


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("MatMul(x, w)", np.zeros((2, 3))),
        ("Gemm(x, w, b)", np.tile(noise(3), (2, 1))),
        ("ReduceSum(x, last)", np.zeros((2, 1))),
        ("ReduceProd(x, last)", np.ones((2, 1))),
        ("ReduceMax(x, last)", np.full((2, 1), -np.inf)),
        ("ReduceLogSumExp(x, last)", np.full((2, 1), -np.inf)),
        ("Pad(x, pads)", np.zeros((2, 3))),
        ("Softmax(x)", np.zeros((2, 0))),
        ("Flatten <axis = 0> (x)", np.zeros((1, 0))),
        ("Concat <axis = 0> (x, x)", np.zeros((4, 0))),
    ],
)
def test_empty_tensors(node, expected, dynamic):
    weights = {"w": noise(0, 3), "b": noise(3), "last": [-1], "pads": [0, 1, 0, 2]}
    y = run(f"y = {node}", {"x": noise(2, 0)}, weights, dynamic=dynamic)
    assert_same(y, np.float32(expected))


def test_an_empty_axis_has_no_greatest_element(dynamic):
    with pytest.raises(ferrule.Error, match=r"\(ArgMax\): axis 1 of \[2,0\] is empty"):
        run("y = ArgMax <axis = 1> (x)", {"x": noise(2, 0)}, dynamic=dynamic)


def test_a_cache_grows_from_empty(dynamic):
    past, entries = noise(1, 2, 0, 4), noise(1, 2, 3, 4)
    inputs = {"past": past, "new": entries[:, :, :1]}
    model = make_model("y = Concat <axis = 2> (past, new)", inputs, dynamic=dynamic)
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "length"
    compiled = compile_model(model)
    for step in range(3):
        past = compiled({"past": past, "new": entries[:, :, step : step + 1]})["y"]
        assert_same(past, entries[:, :, : step + 1], rtol=0, atol=0)


def test_the_default_precision_is_f32(dynamic):
    x = np.full((64, 64), 1.001, np.float32)
    y = run("y = MatMul(x, w)", {"x": x}, {"w": np.eye(64, dtype=np.float32)}, dynamic=dynamic)
    assert_same(y, x, rtol=1e-6, atol=0)
