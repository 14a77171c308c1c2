"""Caches that are fed back: they grow in place, and no earlier result ever changes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import ferrule

APPEND = """
<ir_version: 10, opset_import: ["": 18]>
append (float[B, 2, P, 4] past, float[B, 2, N, 4] new) => (float[B, 2, T, 4] present) {
    present = Concat<axis = 2>(past, new)
}"""

# Besides its cache it has a mask of the cache's length, a value whose shape changes only every
# other token, and a product before and after those.
DECODER = """
<ir_version: 10, opset_import: ["": 18]>
decoder (float[B, 2, P, 4] past, float[B, 2, N, 4] x, float[B, T] mask, float[4, 4] w)
    => (float[B, 2, T, 4] present, float[B, 2, N, 4] y, float[B, 2, H, 4] sparse, float[B, T] echo)
<int64[2] inner = {1, 2}, int64[1] zero = {0}, int64[1] two = {2}, int64[1] end = {1000000}> {
    new = MatMul(x, w)
    present = Concat<axis = 2>(past, new)
    keys = Transpose<perm = [0, 1, 3, 2]>(present)
    products = MatMul(x, keys)
    bias = Unsqueeze(mask, inner)
    scores = Add(products, bias)
    weights = Softmax(scores)
    mixed = MatMul(weights, present)
    projected = MatMul(mixed, w)
    sparse = Slice(present, zero, end, two, two)
    mean = ReduceMean(sparse, two)
    shifted = Add(projected, mean)
    y = Add(shifted, new)
    echo = Identity(mask)
}"""

GROUPED = """
<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1]>
grouped (float[B, 2, P, 8] keys, float[B, 2, P, 8] values, float[B, N, 64] packed, int32[B] last,
         float[B, T] mask)
    => (float[B, N, 32] y, float[B, 2, T, 8] new_keys, float[B, 2, T, 8] new_values) {
    length = Shape<start = 1>(mask)
    total = Cast<to = 6>(length)
    y, new_keys, new_values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
        packed, "", "", keys, values, last, total)
}"""


def serialised(text):
    return onnx.parser.parse_model(text).SerializeToString()


def compiled(text, device="CPU"):
    core = ferrule.Core()
    return core.compile_model(core.read_model(serialised(text)), device)


def tokens(number, count=1, batch=1):
    return np.random.default_rng(number).random((batch, 2, count, 4), np.float32)


def address(array):
    return array.__array_interface__["data"][0]


def grown(run, length):
    past = tokens(0, 0)
    for number in range(length):
        past = run([past, tokens(number)])[0]
    return past


def expected(*numbers):
    return np.concatenate([tokens(number) for number in numbers], 2)


@pytest.mark.parametrize("device", ["CPU", "AUTO:CPU", "MULTI:CPU", "HETERO:CPU"])
def test_every_result_keeps_its_entries(device):
    model, results = compiled(APPEND, device), [tokens(0, 0)]
    for number in range(600):
        results.append(model([results[-1], tokens(number)])[0])
    whole = expected(*range(600))
    for length, result in enumerate(results):
        np.testing.assert_array_equal(result, whole[:, :, :length])
    if device in ("CPU", "AUTO:CPU"):
        # The first result, and a block for each doubling.
        assert len({address(result) for result in results[1:]}) == 4


def test_only_a_cache_that_is_fed_back_is_read_only():
    model = compiled(APPEND)
    first = model([tokens(0, 3), tokens(1)])[0]
    assert first.flags.writeable
    assert first.flags.c_contiguous
    second = model([first, tokens(2)])[0]
    assert not np.shares_memory(first, second)
    with pytest.raises(ValueError, match="read-only"):
        second[...] = 0
    assert model([second.copy(), tokens(3)])[0].flags.writeable


def test_a_past_can_be_continued_twice():
    model = compiled(APPEND)
    past = grown(model, 3)
    first, second = (model([past, tokens(number)])[0] for number in (7, 8))
    assert address(first) == address(past) != address(second)
    np.testing.assert_array_equal(first, expected(0, 1, 2, 7))
    np.testing.assert_array_equal(second, expected(0, 1, 2, 8))
    del first
    assert address(model([past, tokens(9)])[0]) == address(past)


@pytest.mark.parametrize(
    "part", [np.s_[:, :, :2], np.s_[:, :, 2:], np.s_[:, :, ::2], np.s_[:, ::-1], np.s_[:, :, ::-1]]
)
def test_a_view_of_a_cache_can_be_continued(part):
    model = compiled(APPEND)
    past = grown(model, 5)
    present = model([past[part], tokens(9)])[0]
    np.testing.assert_array_equal(past, expected(*range(5)))
    np.testing.assert_array_equal(present, np.concatenate([past[part], tokens(9)], 2))


def test_threads_can_continue_one_past():
    model = compiled(APPEND)

    def continued(past, number):
        request = model.create_infer_request()
        for _ in range(20):
            past = request.infer([past, tokens(number)])[0]
        return past

    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            past = grown(model, 3)
            for number, result in enumerate(pool.map(continued, [past] * 4, range(4))):
                np.testing.assert_array_equal(result, expected(0, 1, 2, *[number] * 20))


def test_an_output_that_is_set_is_filled():
    request = compiled(APPEND).create_infer_request()
    past, present = grown(request.infer, 3), np.zeros((1, 2, 4, 4), np.float32)
    request.set_output_tensor(ferrule.Tensor(present, shared_memory=True))
    request.infer([past, tokens(3)])
    np.testing.assert_array_equal(present, expected(0, 1, 2, 3))


def test_an_asynchronous_request_grows_a_cache():
    request = compiled(APPEND).create_infer_request()
    past = grown(request.infer, 3)
    request.start_async([past, tokens(3)])
    request.wait()
    assert address(request.results[0]) == address(past)
    np.testing.assert_array_equal(request.results[0], expected(0, 1, 2, 3))


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("is_fed_back", [True, False])
def test_plans_follow_the_length(batch, is_fed_back):
    model, peer = compiled(DECODER), onnxruntime.InferenceSession(serialised(DECODER))
    random = np.random.default_rng(0)
    past, w = tokens(0, 0, batch), random.random((4, 4), np.float32)
    for number, count in enumerate([4, *[1] * 9, *[2] * 5, *[1] * 5, 70, 70, 70]):
        mask = random.random((batch, past.shape[2] + count), np.float32)
        feed = {"past": past, "x": tokens(number, count, batch), "mask": mask, "w": w}
        results = model(feed).values()
        for result, wanted in zip(results, peer.run(None, feed), strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-5)
        past = results[0] if is_fed_back else results[0].copy()
    with pytest.raises(ferrule.Error, match="broadcast"):
        model({**feed, "past": past})


@pytest.mark.parametrize("padding", [0, 2])
def test_group_query_attention_grows_its_caches(padding):
    model, peer = compiled(GROUPED), onnxruntime.InferenceSession(serialised(GROUPED))
    random = np.random.default_rng(0)
    keys = values = np.zeros((2, 2, 0, 8), np.float32)
    history = []
    for count in [5, *[1] * 6]:
        total = keys.shape[2] + count
        feed = {
            "keys": keys,
            "values": values,
            "packed": random.random((2, count, 64), np.float32),
            "last": np.array([total - 1, total - 1 - padding], np.int32),
            "mask": np.ones((2, total), np.float32),
        }
        y, keys, values = model(feed).values()
        if count == 1:
            for result, wanted in zip((y, keys, values), peer.run(None, feed), strict=True):
                np.testing.assert_allclose(result, wanted, rtol=1e-5)
        history.append((keys, keys.copy()))
    for result, copy in history:
        np.testing.assert_array_equal(result, copy)
    assert (address(history[-1][0]) == address(history[-2][0])) == (padding == 0)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    "node", ["RotaryEmbedding<{}>(x, c, s, at)", "com.microsoft.RotaryEmbedding<{}>(x, at, c, s)"]
)
def test_the_operators_of_rotary_embedding_are_one_step(node, interleaved):
    model = serialised(f"""
        <ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>
        turn (float[B, N, 48] x, float[9, 8] c, float[9, 8] s, int64[B, N] at)
            => (float[B, N, 48] y) {{
            y = {node.format(f"num_heads = 3, rotary_embedding_dim = 16, {interleaved = }")}
        }}""")
    random = np.random.default_rng(0)
    feed = {name: random.random((9, 8), np.float32) for name in "cs"}
    feed |= {"x": random.random((2, 5, 48), np.float32), "at": random.integers(0, 9, (2, 5))}
    request = (
        ferrule.Core().compile_model(model, "CPU", {"PERF_COUNT": True}).create_infer_request()
    )
    (wanted,) = onnxruntime.InferenceSession(model).run(None, feed)
    np.testing.assert_allclose(request.infer(feed)[0], wanted, atol=1e-6)
    assert "rotary" in {step.exec_type for step in request.profiling_info}
