"""Standard attention and its neighbours with dynamic shapes, and attention that is spelt out."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from small_models import assert_same, compile_model, make_model, noise, run_model

import ferrule

LOWEST = np.finfo(np.float32).min


def kernels_of(model, inputs):
    compiled = ferrule.Core().compile_model(model.SerializeToString(), "CPU", {"PERF_COUNT": True})
    request = compiled.create_infer_request()
    request.infer(inputs)
    return [step.exec_type for step in request.profiling_info]


def assert_matches_reference(nodes, inputs, weights=None, *, outputs=("y",), is_fused=False):
    for dynamic in (False, True):
        model = make_model(nodes, inputs, weights, outputs=outputs, opset=29, dynamic=dynamic)
        with np.errstate(all="ignore"):
            expected = ReferenceEvaluator(model).run(None, inputs)
        for actual, wanted in zip(run_model(model, inputs), expected, strict=True):
            assert_same(actual, wanted)
        assert not is_fused or {"attention", "decoding"} & set(kernels_of(model, inputs))


def heads(queries, keys, dtype=np.float32):
    arrays = {"q": noise(2, 6, queries, 8), "k": noise(2, 2, keys, 8), "v": noise(2, 2, keys, 5)}
    return {name: x.astype(dtype) for name, x in arrays.items()}


@pytest.mark.parametrize(("queries", "past"), [(1, 40), (1, 0), (3, 5), (110, 0), (60, 33)])
@pytest.mark.parametrize(
    "options", ["is_causal = 1", "left_window_size = 4, right_window_size = 1"]
)
def test_grouped_heads_with_a_past_are_fused(queries, past, options):
    inputs = heads(queries, queries) | {
        "mask": noise(6, queries, past + queries),
        "past_k": noise(2, 2, past, 8),
        "past_v": noise(2, 2, past, 5),
    }
    node = f"y, all_k, all_v = Attention <{options}> (q, k, v, mask, past_k, past_v)"
    assert_matches_reference(node, inputs, outputs=("y", "all_k", "all_v"), is_fused=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("softcap", [0.0, 2.0])
@pytest.mark.parametrize("is_boolean", [False, True])
def test_masked_queries_give_zeros_and_a_nan_stays(dtype, softcap, is_boolean):
    mask = noise(4, 6) > -0.5
    mask[1], mask[2, 0] = False, True
    inputs = heads(4, 7, dtype)
    inputs["mask"] = mask if is_boolean else np.where(mask, 0, -np.inf).astype(dtype)
    inputs["q"][0, 0, 2, 0] = np.nan
    assert_matches_reference(f"y = Attention <softcap = {softcap}> (q, k, v, mask)", inputs)


def test_cache_with_a_length_for_each_sequence():
    inputs = heads(4, 9) | {"lengths": np.array([2, 8])}
    node = 'y = Attention <is_causal = 1> (q, k, v, "", "", "", lengths)'
    assert_matches_reference(node, inputs, is_fused=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("filler", [-np.inf, LOWEST, -3.0])
@pytest.mark.parametrize(
    "masking",
    [
        "logits = Where(condition, scores, filler)",
        "logits = Where(condition, filler, scores)",
        "kept = Where(condition, scores, filler) \n logits = Add(kept, mask)",
        "sum = Add(mask, scores) \n logits = Where(condition, filler, sum)",
    ],
)
def test_scores_masked_with_where_are_fused(masking, filler, dtype):
    nodes = f"""
        products = MatMul(q, k)
        scores = Div(products, root)
        {masking}
        weights = Softmax(logits)
        y = MatMul(weights, v)"""
    condition = noise(2, 1, 5, 20) > 0
    condition[0, 0, 0], condition[0, 0, 1] = False, True
    reals = {"q": noise(2, 3, 5, 8), "k": noise(2, 3, 8, 20), "v": noise(2, 3, 20, 4)}
    reals["mask"] = np.where(noise(2, 1, 1, 20) > 1, LOWEST, 0.5)
    reals["k"][1, 1, 0, 3] = np.nan
    inputs = {name: x.astype(dtype) for name, x in reals.items()} | {"condition": condition}
    weights = {"root": dtype(4), "filler": dtype(filler)}
    assert_matches_reference(nodes, inputs, weights, is_fused=dtype == np.float32)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("turned", [0, 4])
@pytest.mark.parametrize("tokens", [0, 3])
def test_rotary_embedding(interleaved, turned, tokens):
    angles = noise(9, (turned or 8) // 2)
    inputs = {"x": noise(2, 3, tokens, 8), "at": np.arange(2 * tokens).reshape(2, tokens)}
    options = f"interleaved = {interleaved}, rotary_embedding_dim = {turned}"
    weights = {"cos": np.cos(angles), "sin": np.sin(angles)}
    assert_matches_reference(f"y = RotaryEmbedding <{options}> (x, cos, sin, at)", inputs, weights)


@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 2]), ("circular", [-1, 13])])
def test_tensor_scatter(mode, starts):
    inputs = {"cache": noise(2, 3, 5, 4), "new": noise(2, 3, 3, 4), "at": np.array(starts)}
    assert_matches_reference(f'y = TensorScatter <mode = "{mode}"> (cache, new, at)', inputs)


@pytest.mark.parametrize(("length", "taps"), [(0, 3), (0, 1), (1, 4), (9, 3)])
def test_causal_convolution(length, taps):
    inputs = {"x": noise(2, 5, length), "past": noise(2, 5, 2 * (taps - 1))}
    node = 'y, state = CausalConvWithState <dilation = 2, activation = "silu"> (x, w, b, past)'
    weights = {"w": noise(5, 1, taps), "b": noise(5)}
    assert_matches_reference(node, inputs, weights, outputs=("y", "state"))


@pytest.mark.parametrize("tokens", [0, 4])
def test_linear_attention(tokens):
    shapes = {"q": 16, "k": 8, "v": 6, "decay": 8, "beta": 1}
    inputs = {name: noise(2, tokens, width) / 3 for name, width in shapes.items()}
    node = "y, last, every = LinearAttention <q_num_heads = 4, kv_num_heads = 2>"
    node += " (q, k, v, past, decay, beta)"
    inputs["past"] = noise(2, 2, 4, 3)
    assert_matches_reference(node, inputs, outputs=("y", "last", "every"))


@pytest.mark.parametrize(("rows", "columns"), [(1, 5), (70, 200)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_grouped_matmul(rows, columns, dtype):
    choices = np.random.default_rng(0).integers(0, 5, (rows, 2))
    x, w = noise(rows, 24).astype(dtype), noise(6, columns, 24).astype(dtype)
    inputs = {"x": x, "at": choices}
    model = make_model("y = GroupedMatMul <transB = 1> (x, w, at)", inputs, {"w": w}, opset=29)
    assert_same(run_model(model, inputs)[0], np.einsum("mk,msnk->msn", x, w[choices]))


@pytest.mark.parametrize(
    ("node", "inputs", "message"),
    [
        (
            "y = TensorScatter(cache, new, at)",
            {"cache": noise(1, 5, 4), "new": noise(1, 3, 4), "at": np.array([3])},
            "start from 0 to 2, found 3",
        ),
        (
            "y = GroupedMatMul(x, w, at)",
            {"x": noise(1, 4), "w": noise(2, 4, 3), "at": np.array([[-1]])},
            "index -1 is out of range for 2 groups",
        ),
        ("y = Attention(q, k, v)", heads(2, 2) | {"q": noise(2, 5, 2, 8)}, "Attention"),
        ("y = Attention(q, k, v, mask)", heads(2, 2) | {"mask": noise(2, 3)}, "Attention"),
        ("y = SwiGLU(a, b)", {"a": noise(2, 3), "b": noise(1, 3)}, "SwiGLU"),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_bad_input(node, inputs, message, dynamic):
    with pytest.raises(ferrule.Error, match=message):
        compile_model(make_model(node, inputs, opset=29, dynamic=dynamic))(inputs)
