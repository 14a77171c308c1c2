"""Sorting, Einsum, lookups, statistics and sampling, where ONNX's node cases leave gaps."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from small_models import assert_same, compile_model, make_model, noise, run, run_model

import ferrule


def i64(*numbers):
    return np.array(numbers, np.int64)


def assert_gives(expected, nodes, inputs, weights=None, **options):
    """With fixed shapes, and with dynamic ones."""
    for dynamic in (False, True):
        model = make_model(nodes, inputs, weights, dynamic=dynamic, **options)
        for actual, wanted in zip(run_model(model, inputs), expected, strict=True):
            assert_same(actual, np.asarray(wanted))


def assert_matches_onnxruntime(nodes, inputs, weights=None, **options):
    model = make_model(nodes, inputs, weights, **options)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    assert_gives(expected, nodes, inputs, weights, **options)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bqc,bchw->bqhw", [(2, 3, 4), (2, 4, 5, 6)]),
        ("abc,cbd", [(2, 3, 4), (4, 3, 5)]),
        ("ij,kl,jk->li", [(2, 3), (4, 5), (3, 4)]),
        ("i,i,i->", [(4,), (4,), (4,)]),
        ("i,j", [(3,), (4,)]),
        ("bA, Ab -> b", [(2, 3), (3, 2)]),
        ("aB", [(2, 3)]),
        ("iii->i", [(3, 3, 3)]),
        ("ijij", [(2, 3, 2, 3)]),
        ("i...i,...k->k...", [(3, 2, 3), (2, 4)]),
        ("...ij,...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("ijk,jk->i", [(2, 1, 4), (3, 4)]),
        (",ab->b", [(), (2, 3)]),
        ("ij,jk", [(2, 0), (0, 3)]),
        ("bij,bjk->bik", [(0, 2, 3), (0, 3, 4)]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_einsum(equation, shapes, dtype):
    inputs = {f"x{i}": np.asarray(noise(*s) * 2).astype(dtype) for i, s in enumerate(shapes)}
    node = f'y = Einsum <equation = "{equation}"> ({", ".join(inputs)})'
    expected = [np.einsum(equation, *inputs.values())]
    assert_gives(expected, node, inputs)
    weights = {"x0": inputs.pop("x0")}
    assert_gives(expected, node, inputs, weights)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.uint64])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_is_stable_for_any_k(dtype, largest):
    x = (noise(3, 200, 2) * 4).astype(np.int64).astype(dtype)
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis=1, kind="stable")
    node = f"y, at = TopK <axis = 1, largest = {largest}> (x, k)"
    model = compile_model(make_model(node, {"x": x, "k": i64(1)}, outputs=("y", "at")))
    for k in (1, 7, 0, 150, 200):
        results = model({"x": x, "k": i64(k)})
        assert_same(results["at"], order[:, :k])
        assert_same(results["y"], np.take_along_axis(x, order[:, :k], 1))
    with pytest.raises(ferrule.Error, match=r"TopK.*cannot take 201"):
        model({"x": x, "k": i64(201)})


def test_top_k_takes_nan_for_the_greatest():
    x = np.array([1, 2, -np.inf, 0, 0, np.inf, np.nan], np.float32)
    assert_array_equal(run("v, y = TopK <k = 2> (x)", {"x": x}, opset=9), [6, 5])
    assert_array_equal(run("v, y = TopK <largest = 0> (x, k)", {"x": x}, {"k": i64(2)}), [2, 3])


@pytest.mark.parametrize("attributes", ["sorted = 1", "sorted = 0", "axis = 1, sorted = 0"])
def test_unique(attributes):
    node = f"y, first, group, count = Unique <{attributes}> (x)"
    x = noise(2, 30, 1).round() + 0
    assert_matches_onnxruntime(node, {"x": x}, outputs=("y", "first", "group", "count"))


def test_unique_of_nothing_and_of_strings():
    assert_gives([noise(0)], "y = Unique(x)", {"x": noise(0, 3)})
    words = np.array(["b", "", "ab", "b"], object)
    assert run("y = Unique(x)", {"x": words}).tolist() == ["", "ab", "b"]


def run_on_strings(nodes, *, dynamic=False):
    """`x` is strings, and `flags` and `at` are matrices of its shape."""
    inputs = {
        "x": np.array([["a", ""], ["long enough for the heap", "é"]], object),
        "flags": np.array([[True, True], [False, False]]),
        "at": np.array([[1, 0], [0, 1]], np.int64),
    }
    weights = {"one": i64(1), "two": i64(2), "all": i64(-1), "pair": i64(1, 2)}
    weights |= {"zero": i64(0), "ends": i64(0, 1, 1, 0), "wider": i64(2, 4)}
    model = make_model(nodes, inputs, weights, dynamic=dynamic)
    return inputs["x"], run_model(model, inputs)[0]


@pytest.mark.parametrize(
    ("nodes", "in_numpy"),
    [
        ("y = Identity(x)", lambda x: x),
        ("y = Cast <to = 8> (x)", lambda x: x),
        ("y = Transpose(x)", np.transpose),
        ("y = Concat <axis = 1> (x, x)", lambda x: np.hstack([x, x])),
        ("y = Slice(x, one, two, one)", lambda x: x[:, 1:]),
        ("y = Tile(x, pair)", lambda x: np.tile(x, (1, 2))),
        ("t = Unsqueeze(x, two)\ny = Expand(t, pair)", lambda x: np.stack([x, x], 2)),
        ('y = Pad <mode = "edge"> (x, ends)', lambda x: np.pad(x, [(0, 1), (1, 0)], "edge")),
        ("y = Pad(x, ends)", lambda x: np.pad(x, [(0, 1), (1, 0)], constant_values="")),
        ("y = CenterCropPad(x, wider)", lambda x: np.pad(x, [(0, 0), (1, 1)], constant_values="")),
        ("y = Trilu(x)", lambda x: np.where([[1, 1], [0, 1]], x, "")),
        ("y = Gather(x, at)", lambda x: x[[[1, 0], [0, 1]], :]),
        ("y = GatherElements(x, at)", lambda x: x[[[1, 0], [0, 1]], [0, 1]]),
        ("y = GatherND(x, at)", lambda x: x[[1, 0], [0, 1]]),
        ("y = ScatterElements(x, at, x)", lambda x: x[[[1, 0], [0, 1]], [0, 1]]),
        ("t = Gather <axis = 1> (at, zero)\ny = ScatterND(x, t, x)", np.flipud),
        ("t = Transpose(x)\ny = Where(flags, t, x)", lambda x: np.stack([x.T[0], x[1]])),
        ("t = Reshape(flags, all)\ny = Compress(x, t)", lambda x: x[0]),
        ("t = Transpose(x)\ny = Equal(t, x)", lambda x: x == x.T),
        ("y = Shape(x)", np.shape),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_strings_are_moved_and_compared(nodes, in_numpy, dynamic):
    x, y = run_on_strings(nodes, dynamic=dynamic)
    assert_array_equal(y, in_numpy(x))


@pytest.mark.parametrize(
    "node",
    [
        "y = MatMul(x, x)",
        "y = Add(x, x)",
        "y = Relu(x)",
        "y = ReduceSum(x)",
        "y = ArgMax(x)",
        "y, where = TopK(x, one)",
        'y = ScatterElements <reduction = "add"> (x, at, x)',
    ],
)
def test_arithmetic_on_strings_is_refused(node):
    with pytest.raises(ferrule.Error, match="string"):
        run_on_strings(node)


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (11, "y = Hardmax <axis = 2> (x)"),
        (13, "y = Hardmax <axis = 1> (x)"),
        (13, "y = MeanVarianceNormalization <axes = [1, 3]> (x)"),
        (13, "y = InstanceNormalization(x, channels, channels)"),
        (13, "rows = Reshape(x, grouped)\ny = InstanceNormalization(rows, pair, pair)"),
        (
            13,
            "a = ReduceSum <keepdims = 0> (x, last)\nb = Reshape(a, grouped)\n"
            "y = InstanceNormalization(b, pair, pair)",
        ),
        (18, "y = GroupNormalization <num_groups = 2> (x, pair, pair)"),
        (21, "y = GroupNormalization <num_groups = 2> (x, channels, channels)"),
        (13, "y = ReduceL2 <axes = [1]> (x)"),
        (13, "y = ReduceLogSumExp <axes = [0, 2]> (x)"),
        (13, "y = LogSoftmax <axis = 1> (x)"),
        (13, "y = PRelu(x, columns)"),
        (13, "y = Shrink <bias = 0.25, lambd = 0.75> (x)"),
        (13, "y = Det(x)"),
        (13, "y = Compress <axis = -1> (x, mask)"),
        (13, "y = ReverseSequence <batch_axis = 0, time_axis = 1> (x, lengths)"),
    ],
)
def test_on_the_result_of_a_convolution(opset, node):
    """That is channels-last."""
    weights = {
        "filters": noise(4, 3, 1, 1),
        "channels": noise(4),
        "columns": noise(5),
        "pair": noise(2),
        "grouped": i64(0, 2, -1),
        "last": i64(-1),
        "mask": np.array([True, False, True]),
        "lengths": i64(4, 1),
    }
    nodes = f"x = Conv(image, filters)\n{node}"
    weights = {name: array for name, array in weights.items() if name in nodes}
    inputs = {"image": noise(2, 3, 5, 5)}
    model = make_model(nodes, inputs, weights, opset=opset)
    if "GroupNormalization" in node:  # ONNX Runtime refuses opset 18's, which is deprecated
        assert_gives(
            ReferenceEvaluator(model).run(None, inputs), nodes, inputs, weights, opset=opset
        )
    else:
        assert_matches_onnxruntime(nodes, inputs, weights, opset=opset)


def test_statistics_do_not_overflow_or_cancel():
    x = np.array([[3e30, 4e30], [3e-30, 4e-30], [0, 0]], np.float32)
    assert_allclose(run("y = LpNormalization(x)", {"x": x}), [[0.6, 0.8]] * 2 + [[0, 0]], 1e-6)
    far = np.array([[[10001, 9999] * 50]], np.float32)
    weights = {"one": np.ones(1, np.float32)}
    assert_allclose(
        run("y = InstanceNormalization(x, one, one)", {"x": far}, weights), far - 9999, atol=2e-3
    )


def test_running_products_and_means_of_scatters():
    x = i64(2**20, 2**20, -3, 5)
    node = "y = CumProd <exclusive = 1, reverse = 1> (x, axis)"
    assert_gives([i64(-15 * 2**20, -15, 5, 1)], node, {"x": x}, {"axis": np.int64(0)}, opset=26)
    most = 2**63 - 1
    inputs = {"x": i64(most, -4, 9), "at": i64(0, 0, 1), "new": i64(most, most - 1, 1)}
    node = 'y = ScatterElements <reduction = "mean"> (x, at, new)'
    assert_gives([i64(most - 1, -2, 9)], node, inputs, opset=29)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_loss_with_weights_and_ignored_labels(reduction):
    inputs = {"x": noise(2, 4, 3), "labels": i64(0, -100, 3, 2, 1, -100).reshape(2, 3)}
    attributes = f'reduction = "{reduction}", ignore_index = -100'
    node = f"y = SoftmaxCrossEntropyLoss <{attributes}> (x, labels, w)"
    assert_matches_onnxruntime(node, inputs, {"w": np.abs(noise(4))})


def test_samples_follow_their_chances_and_their_seed():
    chances = np.array([[0.1, 0, 0.6, 0.3], [0, 0, 0, 1]], np.float32)
    with np.errstate(divide="ignore"):
        inputs = {"x": np.log(chances) + 50}
    node = "y = Multinomial <sample_size = 20000, seed = 3.0> (x)"
    classes = run(node, inputs)
    assert_same(run(node, inputs), classes.astype(np.int32))
    shares = np.array([np.bincount(row, minlength=4) / row.size for row in classes])
    assert_allclose(shares, chances, rtol=0.07)  # over three standard deviations
    drawn = run("y = Bernoulli <seed = 1.0> (x)", {"x": np.tile(chances, (20000, 1, 1))})
    assert_allclose(drawn.mean(0), chances, rtol=0.07)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ('y = Einsum <equation = "ij,jk"> (x)', "2 terms for 1 inputs"),
        ('y = Einsum <equation = "ijk"> (x)', "does not suit"),
        ('y = Einsum <equation = "i.j"> (x)', "stray"),
        ('y = Einsum <equation = "ij->k"> (x)', "in no input"),
        ('y = Einsum <equation = "ii"> (x)', r"\[2,3\]"),
        ('y = Einsum <equation = "ij,ji"> (x, x)', r"\[2,3\]|2 and 3|3 and 2"),
        ("y = Det(x)", "square"),
        ("y = BitwiseAnd(x, x)", "expected integers"),
        ("y = ReverseSequence(x, three)", "out of range"),
        ("y = ReverseSequence(x, negative)", "out of range"),
        ("y = NegativeLogLikelihoodLoss(x, two)", "out of range"),
        ("y = NegativeLogLikelihoodLoss(x, three)", r"\[3\]"),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_bad_nodes_are_named(node, message, dynamic):
    weights = {"two": i64(0, 3), "three": i64(1, 2, 3), "negative": i64(1, -1, 1)}
    with pytest.raises(ferrule.Error, match=f"node '.*({message})"):
        run(node, {"x": noise(2, 3)}, weights, dynamic=dynamic)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("y = Gather(x, numbers)", "index -200001 is out of range"),
        ("y = GatherElements(x, numbers)", "index -200001 is out of range"),
        ("y = ScatterElements(x, numbers, x)", "index -200001 is out of range"),
        ("y = Div(x, numbers)", "division by zero"),
    ],
)
def test_an_error_on_any_thread_leaves_the_model_usable(node, message):
    x = np.arange(1, 200001)
    good = {"x": x, "numbers": -x}
    model = compile_model(make_model(node, good))
    expected = model(good)["y"].copy()
    bad = -x
    bad[-5] = 0 if "Div" in node else -200001
    with pytest.raises(ferrule.Error, match=f"node '.*{message}"):
        model({"x": x, "numbers": bad})
    assert_same(model(good)["y"], expected)
