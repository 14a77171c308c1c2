"""BATCH's rule for each kind of operator, against the CPU alone, and its settings."""

import json

import numpy as np
import pytest
from small_models import assert_same, make_model, noise

import ferrule

FOR_EVER = {"AUTO_BATCH_TIMEOUT": 3_600_000}
REQUESTS = 3


def ints(*numbers):
    return np.array(numbers, np.int64)


# The nodes, the shape of `x`, and the weights. `i` is [1, 2], with indices of 0 and 1.
CASES = {
    "a literal 1 in a reshape": ("y = Reshape(x, s)", (1, 2, 3), {"s": ints(1, -1)}),
    "a reshape that mixes rows": ("y = Reshape(x, s)", (2, 3), {"s": ints(3, 2)}),
    "a reshape that copies lengths": ("y = Reshape(x, s)", (2, 3, 2), {"s": ints(0, -1)}),
    "a softmax over the first axis": ("y = Softmax<axis=0>(x)", (2, 3), {}),
    "a result with no axes": ("y = ReduceSum<keepdims=0>(x)", (1, 3), {}),
    "an input with no axes": ("y = Exp(x)", (), {}),
    "a result that all share": ("y = Shape(x)", (2, 3), {}),
    "a value that reads the first length": (
        "s = Shape<end=1>(x)\n n = Cast<to=1>(s)\n y = Div(x, n)",
        (2, 3),
        {},
    ),
    "quantisation": (
        "q = QuantizeLinear(x, s, z)\n y = DequantizeLinear(q, s, z)",
        (2, 3),
        {"s": np.float32([0.1, 0.2, 0.3]), "z": np.int8([0, 1, 2])},
    ),
    "a product of codes": (
        "q = QuantizeLinear(x, s)\n y = MatMulInteger(q, w)",
        (2, 3),
        {"s": np.float32(0.1), "w": np.int8([[1, 2], [3, 4], [5, -6]])},
    ),
    "a product over the first axis": ("y = Gemm<transA=1>(x, x)", (2, 3), {}),
    "weights on the left": ("y = MatMul(w, x)", (2, 3), {"w": noise(4, 2)}),
    "a lookup": ("y = Gather(w, i)", (1,), {"w": noise(2, 4)}),
    "a lookup along an inner axis": ("y = Gather<axis=1>(w, i)", (1,), {"w": noise(3, 2)}),
    "a lookup in its own data": ("y = Gather(x, i)", (2, 3), {}),
    "elements": ("y = GatherElements<axis=1>(x, i)", (3, 2), {}),
    "blocks": ("y = GatherND(x, i)", (2, 2, 3), {}),
    "scattered elements": ("y = ScatterElements(x, i, w)", (2, 2), {"w": noise(1, 2)}),
    "scattered blocks": ("y = ScatterND(x, k, w)", (2, 3), {"k": ints([1]), "w": noise(1, 3)}),
    "the greatest": ("v, y = TopK<axis=0>(x, k)", (4, 3), {"k": ints(2)}),
    "the index of the greatest": ("y = ArgMax(x)", (4, 3), {}),
    "a running total": ("y = CumSum(x, a)", (3, 2), {"a": np.int64(0)}),
    "a norm": ("y = ReduceL2(x)", (2, 3), {}),
    "a layer norm of a vector": ("y = LayerNormalization(x, w)", (5,), {"w": noise(5)}),
    "a resize": (
        'y = Resize<mode="linear">(x, , s)',
        (1, 2, 3, 3),
        {"s": np.float32([1, 1, 2, 2])},
    ),
    "a transposed convolution": (
        "y = ConvTranspose<strides=[2, 2]>(x, w)",
        (1, 2, 3, 3),
        {"w": noise(2, 3, 3, 3)},
    ),
    "a grid": ("y = GridSample(x, g)", (1, 2, 3, 3), {"g": noise(1, 2, 2, 2)}),
    "a spectrum": ("y = DFT(x)", (1, 8, 1), {}),
    "a recurrence": (
        's, h = LSTM<hidden_size=4, direction="bidirectional">(x, w, r)\n y = Add(s, h)',
        (5, 2, 3),
        {"w": noise(2, 16, 3), "r": noise(2, 16, 4)},
    ),
    "strings": (
        "w = Gather(t, i)\n e = Equal(w, t)\n y = Where(e, w, u)",
        (1,),
        {"t": np.array(["a", "b"], object), "u": np.array(["c"], object)},
    ),
}


def run_together(compiled, feeds):
    requests = [compiled.create_infer_request() for _ in feeds]
    for request, feed in zip(requests, feeds, strict=True):
        request.start_async(feed)
    for request in requests:
        request.wait()
    return [request.results[0] for request in requests]


def check(core, nodes, shape, weights, dynamic):
    """Returns the explanation."""
    random = np.random.default_rng(0)
    feeds = [
        {"x": np.array(random.normal(0, n + 1, shape), np.float32), "i": ints([n % 2, n // 2])}
        for n in range(REQUESTS)
    ]
    model = make_model(nodes, feeds[0], weights, opset=19, dynamic=dynamic).SerializeToString()
    compiled = core.compile_model(model, f"BATCH:CPU({REQUESTS})", FOR_EVER)
    alone = core.compile_model(model, "CPU")
    for feed, actual in zip(feeds, run_together(compiled, feeds), strict=True):
        if actual.dtype.kind in "OU":
            assert actual.tolist() == alone(feed)[0].tolist()
        else:
            assert_same(actual, alone(feed)[0])
    return compiled.explain()


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_each_request_gets_what_it_would_alone(core, case, dynamic):
    # The last length of these indices decides a rank, so the model would run in stages.
    dynamic &= case != "blocks"
    assert f"Up to {REQUESTS} requests" in check(core, *CASES[case], dynamic)


@pytest.mark.parametrize(
    ("nodes", "shape", "reason"),
    [
        ("y = NonZero(x)", (2, 3), "the shape of its result depends on each request's data"),
        ("y, s, z = DynamicQuantizeLinear(x)", (1, 9), "it finds one scale for its whole input"),
        ("y = Det(x)", (2, 2), "Determinant is not known to keep requests apart"),
        ("y = Conv(x, x)", (1, 1, 3), "input 1 of its Conv differs between requests"),
        ("s = SplitToSequence(x)\n y = SequenceLength(s)", (2,), "the model runs in stages"),
    ],
)
def test_what_is_not_proven_runs_alone_and_says_why(core, nodes, shape, reason):
    assert reason in check(core, nodes, shape, {}, dynamic=False)


def test_requests_do_not_share_random_numbers(core):
    model = make_model("y = RandomNormalLike(x)", {"x": noise(1, 8)}).SerializeToString()
    compiled = core.compile_model(model, "BATCH:CPU(2)", FOR_EVER)
    assert "random numbers of its own" in compiled.explain()
    assert not np.array_equal(*run_together(compiled, [noise(1, 8)] * 2))


def test_a_gpu_batches_unasked_under_throughput(negate_model, monkeypatch):
    monkeypatch.setenv("FERRULE_OPENCL_DEVICES", "all")
    core, throughput = ferrule.Core(), {"PERFORMANCE_HINT": "THROUGHPUT"}
    compiled = core.compile_model(negate_model, "GPU", throughput)
    size = compiled.get_property("OPTIMAL_BATCH_SIZE")
    assert f"Up to {size} requests" in compiled.explain()
    assert compiled.get_property("AUTO_BATCH_TIMEOUT") == 0  # so a lone caller never waits
    assert_same(compiled(noise(2, 3))[0], -noise(2, 3))

    explicit = core.compile_model(negate_model, "BATCH:GPU", throughput)
    assert explicit.get_property("OPTIMAL_BATCH_SIZE") == size > 1
    assert explicit.explain().count("Up to") == 1
    for config in ({}, throughput | {"ALLOW_AUTO_BATCHING": "NO"}):
        assert "Up to" not in core.compile_model(negate_model, "GPU", config).explain()


def test_the_sections_reach_their_own_devices(core, cli, negate_model, tmp_path, capfd):
    sections = {
        "BATCH": {"AUTO_BATCH_TIMEOUT": "3", "LOG_LEVEL": "LOG_DEBUG"},
        "CPU": {"NUM_STREAMS": "1", "PERF_COUNT": "YES"},
        "GPU": {"NUM_STREAMS": "3"},
    }
    (tmp_path / "config.json").write_text(json.dumps(sections))
    config = ferrule.load_config(tmp_path / "config.json")
    compiled = core.compile_model(negate_model, "BATCH:CPU(4)", config)
    assert compiled.get_property("AUTO_BATCH_TIMEOUT") == 3
    assert compiled.get_property("DEVICE_PROPERTIES")["CPU"]["NUM_STREAMS"] == 1
    log = capfd.readouterr().err
    assert "(load_config section BATCH)" in log
    assert "(load_config section CPU)" in log
    request = compiled.create_infer_request()
    request.infer(noise(2, 3))
    assert len(request.profiling_info) == 1

    flags = ["-load_config", "config.json", "-data_shape", "[2,3]", "-niter", "8"]
    bench = cli("bench", "-m", negate_model, "-d", "BATCH:CPU(4)", *flags)
    assert bench.returncode == 0, bench.stderr
    assert "AUTO_BATCH_TIMEOUT: 3" in bench.stdout
    assert "OPTIMAL_NUMBER_OF_INFER_REQUESTS: 4" in bench.stdout
