"""The operators of com.microsoft that are not quantised, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from small_models import assert_same, compile_model, make_model, noise, run_model

import ferrule


def int32(*numbers):
    return np.array(numbers, np.int32)


def contrib_model(kind, inputs, outputs=("y",), *, weights=(), dynamic=False, **attributes):
    """An input that is None is left out, and those named in `weights` are constant."""
    names = ["" if x is None else name for name, x in inputs.items()]
    domain = "" if kind == "SimplifiedLayerNormalization" else "com.microsoft"
    node = helper.make_node(kind, names, outputs, domain=domain, **attributes)
    feed = {name: inputs[name] for name in names if name and name not in weights}
    constants = {name: inputs[name] for name in weights}
    model = make_model([node], feed, constants, outputs=filter(None, outputs), dynamic=dynamic)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, feed


def assert_matches_onnxruntime(kind, inputs, outputs=("y",), *, tolerance=1e-5, **options):
    model, feed = contrib_model(kind, inputs, outputs, **options)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    for dynamic in (False, True):
        model, _ = contrib_model(kind, inputs, outputs, dynamic=dynamic, **options)
        for actual, wanted in zip(run_model(model, feed), expected, strict=True):
            assert_same(actual, wanted, tolerance, tolerance)


def test_fast_gelu_of_known_values():
    (y,) = run_model(*contrib_model("FastGelu", {"x": np.array([-1, 0, 1], np.float32)}))
    assert_same(y, np.array([-0.158808, 0, 0.841192], np.float32))


X = noise(2, 3, 8)
SKIP = {"x": X, "skip": noise(3, 8), "gamma": noise(8)}
CONV = {"x": noise(1, 4, 6, 6), "w": noise(4, 4, 3, 3) / 4, "b": noise(4)}
GEMM = {"a": noise(3, 4), "b": noise(5, 4), "c": noise(5)}


@pytest.mark.parametrize(
    ("kind", "inputs", "options"),
    [
        ("Gelu", {"x": X}, {}),
        ("BiasGelu", {"x": X, "b": noise(8)}, {}),
        ("FastGelu", {"x": X, "b": noise(8)}, {}),
        ("QuickGelu", {"x": X}, {}),
        ("QuickGelu", {"x": X}, {"alpha": 1.0}),
        ("FusedMatMul", {"a": X, "b": noise(5, 3)}, {"transA": 1, "transB": 1, "alpha": 0.5}),
        ("FusedMatMul", {"a": X, "b": noise(8)}, {}),
        (
            "FusedMatMul",
            {"a": noise(4, 2, 3, 5), "b": noise(6, 2, 3, 5)},
            {"transBatchA": 1, "transBatchB": 1, "transB": 1},
        ),
        ("FusedGemm", GEMM, {"transB": 1, "activation": "Relu", "alpha": 2.0}),
        ("FusedGemm", GEMM, {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.3}),
        ("FusedConv", CONV, {"activation": "Clip", "activation_params": [-0.5, 1.0]}),
        ("FusedConv", CONV, {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]}),
        ("FusedConv", CONV | {"z": noise(1, 4, 6, 6)}, {"activation": "Relu", "pads": [1] * 4}),
    ],
)
def test_fusions(kind, inputs, options):
    assert_matches_onnxruntime(kind, inputs, **options)


@pytest.mark.parametrize(
    ("kind", "inputs", "outputs"),
    [
        ("SimplifiedLayerNormalization", {"x": X, "gamma": noise(8)}, ["y", "inverse"]),
        ("SkipLayerNormalization", SKIP, ["y"]),
        ("SkipLayerNormalization", SKIP | {"beta": X[0, 0], "b": X[1, 1]}, ["y", "", "", "sum"]),
        ("SkipSimplifiedLayerNormalization", SKIP | {"b": X[1, 1]}, ["y", "", "", "sum"]),
    ],
)
def test_normalizations(kind, inputs, outputs):
    assert_matches_onnxruntime(kind, inputs, outputs, epsilon=1e-3)


@pytest.mark.parametrize("is_full", [False, True])
def test_embed_layer_normalization(is_full):
    inputs = {
        "ids": int32([1, 4, 2], [0, 3, 3]),
        "segments": int32([0, 0, 1], [0, 1, 1]) if is_full else None,
        "words": noise(5, 8),
        "places": noise(6, 8),
        "kinds": noise(2, 8) if is_full else None,
        "gamma": noise(8),
        "beta": X[0, 0],
        "mask": int32([1, 1, 1], [1, 0, 0]) if is_full else None,
        "at": int32([3, 4, 5]) if is_full else None,
    }
    assert_matches_onnxruntime("EmbedLayerNormalization", inputs, ["y", "lengths", "sum"])


@pytest.mark.parametrize("at", [np.array([2]), np.array([[0, 1, 2], [5, 3, 4]])])
@pytest.mark.parametrize(
    ("shape", "pairs", "options"),
    [
        ((2, 3, 32), 8, {}),
        ((2, 4, 3, 16), 8, {"interleaved": 1}),
        ((2, 3, 32), 4, {"num_heads": 2, "rotary_embedding_dim": 8}),
    ],
)
def test_rotary_embedding(shape, pairs, options, at):
    angles = noise(7, pairs)
    inputs = {"x": noise(*shape), "at": at, "cos": np.cos(angles), "sin": np.sin(angles)}
    assert_matches_onnxruntime("RotaryEmbedding", inputs, weights=["cos", "sin"], **options)


def padding_masks(queries, keys):
    return {
        "none": None,
        "ends": int32(keys, 2),
        "ends and starts": int32(keys, keys - 1, 0, 1),
        "keys": (np.arange(keys) < int32([keys], [2])).astype(np.int32),
        "pairs": (noise(2, queries, keys) > 0).astype(np.int32) | (np.arange(keys) == 0),
    }


@pytest.mark.parametrize("mask", padding_masks(1, 1))
@pytest.mark.parametrize(("past", "unidirectional"), [(None, 0), (0, 1), (3, 1)])
def test_attention(mask, past, unidirectional):
    keys = 4 + (past or 0)
    inputs = {"x": noise(2, 4, 6), "w": noise(6, 24) / 2, "b": noise(24)}
    inputs["mask"] = padding_masks(4, keys)[mask]
    inputs["past"] = None if past is None else noise(2, 2, 2, past, 4)
    inputs["bias"] = noise(1, 2, 4, keys) if past is None else None
    if mask == "ends and starts" and unidirectional:
        inputs["mask"][-1] = 0  # or a query would see only padding, with scores near -10000
    outputs = ["y"] if past is None else ["y", "present"]
    options = {"num_heads": 2, "unidirectional": unidirectional, "weights": ["w", "b"]}
    assert_matches_onnxruntime("Attention", inputs, outputs, **options)


def test_attention_with_wider_values():
    inputs = {"x": noise(2, 4, 6), "w": noise(6, 28) / 2, "b": noise(28)}
    options = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 12], "scale": 0.3}
    assert_matches_onnxruntime("Attention", inputs, **options)


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "pairs"])
@pytest.mark.parametrize("form", ["cross", "cached", "past"])
def test_multi_head_attention(form, mask):
    inputs = {"q": noise(2, 3, 8), "k": noise(2, 5, 8), "v": noise(2, 5, 12), "b": noise(28)}
    inputs |= {"mask": padding_masks(3, 5)[mask], "bias": noise(2, 1, 3, 5)}
    outputs = ["y"]
    if form == "cached":
        inputs |= {"k": noise(2, 2, 5, 4), "v": -noise(2, 2, 5, 4), "b": noise(24)}
    if form == "past":
        inputs |= {"k": noise(3, 2, 8).swapaxes(0, 1).copy(), "v": X, "b": noise(24)}
        inputs |= {"past_k": noise(2, 2, 2, 4), "past_v": -noise(2, 2, 2, 4)}
        outputs += ["all_k", "all_v"]
    options = {"num_heads": 2, "unidirectional": int(form == "past")}
    assert_matches_onnxruntime("MultiHeadAttention", inputs, outputs, **options)


def test_multi_head_attention_packings_agree():
    packed = noise(2, 3, 2, 3, 4)
    q, k, v = (packed[:, :, :, i].reshape(2, 3, 8) for i in range(3))
    forms = [{"q": q, "k": k, "v": v}, {"q": packed}, {"q": q, "k": packed[:, :, :, 1:]}]
    plain, *others = (
        run_model(*contrib_model("MultiHeadAttention", x, num_heads=2)) for x in forms
    )
    for (y,) in others:
        assert_same(y, plain[0])


def grouped_inputs(count, room, lengths, *, is_packed=False):
    batch = len(lengths)
    packed, angles = noise(batch, count, 8 * 16), noise(20, 8)
    q, k, v = (packed, None, None) if is_packed else np.split(packed, [64, 96], axis=2)
    past = None if room is None else noise(batch, 2, room, 16)
    return {
        "q": q,
        "k": k,
        "v": v,
        "past_k": past,
        "past_v": None if past is None else -past,
        "last": int32(*lengths) - 1,
        "longest": np.array(max(lengths), np.int32),
        "cos": np.cos(angles),
        "sin": np.sin(angles),
    }


GROUPED = {"outputs": ["y", "all_k", "all_v"], "num_heads": 4, "kv_num_heads": 2}


@pytest.mark.parametrize(
    ("count", "room", "lengths"),
    [
        (5, None, [5, 5]),
        (5, 0, [5]),
        (5, 9, [5, 5]),
        (1, 6, [7, 7]),
        (1, 6, [7, 4]),
        (1, 12, [3, 8]),
        (3, 4, [7]),
    ],
)
@pytest.mark.parametrize(
    ("is_packed", "options"),
    [
        (False, {"local_window_size": 3}),
        (True, {"do_rotary": 1, "scale": 0.1}),
        (False, {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0, "smooth_softmax": 1}),
    ],
)
def test_group_query_attention(count, room, lengths, is_packed, options):
    inputs = grouped_inputs(count, room, lengths, is_packed=is_packed)
    assert_matches_onnxruntime("GroupQueryAttention", inputs, **GROUPED, **options)


def test_group_query_attention_with_positions_bias_and_sinks():
    inputs = grouped_inputs(1, 6, [7, 7])
    inputs |= {"at": np.array([[9], [2]]), "bias": noise(2, 1, 1, 7), "sinks": noise(4)}
    assert_matches_onnxruntime("GroupQueryAttention", inputs, **GROUPED, do_rotary=1)


def test_scores_as_an_output():
    outputs = ["y", "all_k", "all_v", "scores"]
    options = GROUPED | {"outputs": outputs, "qk_output": 2}
    assert_matches_onnxruntime("GroupQueryAttention", grouped_inputs(3, 4, [7]), **options)
    inputs = {"q": X, "k": -X, "v": X, "b": None, "mask": None, "bias": noise(1, 2, 3, 3)}
    model, feed = contrib_model("MultiHeadAttention", inputs, outputs, num_heads=2)
    model.graph.output[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    assert_same(run_model(model, feed)[3], expected[3])


def test_group_query_attention_in_f16_and_in_both_directions():
    inputs = grouped_inputs(5, 0, [5, 5])
    inputs = {
        name: x.astype(np.float16) if x.dtype.kind == "f" else x for name, x in inputs.items()
    }
    assert_matches_onnxruntime("GroupQueryAttention", inputs, tolerance=2e-3, causal=0, **GROUPED)


def test_group_query_attention_with_chunks_of_several_lengths():
    inputs = grouped_inputs(3, 9, [7, 4]) | dict.fromkeys(f"unused_{i}" for i in range(7))
    inputs["counts"] = int32(3, 1)
    model, feed = contrib_model("GroupQueryAttention", inputs, do_rotary=1, **GROUPED)
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(["y"], feed)
    is_valid = np.arange(3) < inputs["counts"][:, None]
    assert_same(run_model(model, feed)[0][is_valid], expected[is_valid])


def test_group_query_attention_normalises_queries_and_keys():
    inputs, scales = grouped_inputs(1, 6, [7]), {"q": noise(16), "k": -noise(16)}
    extra = dict.fromkeys(f"unused_{i}" for i in range(5))
    extra |= {f"{name}_scale": scale for name, scale in scales.items()}
    options = GROUPED | {"do_rotary": 1}
    actual = run_model(*contrib_model("GroupQueryAttention", inputs | extra, **options))
    for name, scale in scales.items():
        x = inputs[name].reshape(-1, 16)
        normalised = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * scale
        inputs[name] = normalised.reshape(inputs[name].shape)
    assert_same(actual[0], run_model(*contrib_model("GroupQueryAttention", inputs, **options))[0])


def test_group_query_attention_with_a_padded_prompt():
    assert_matches_onnxruntime("GroupQueryAttention", grouped_inputs(5, 0, [5, 2]), **GROUPED)


def test_group_query_attention_ignores_spare_room_and_checks_lengths():
    inputs = grouped_inputs(1, 9, [3, 8])
    model, feed = contrib_model("GroupQueryAttention", inputs, **GROUPED)
    compiled = compile_model(model)
    expected = compiled(feed)["y"].copy()
    with pytest.raises(ferrule.Error, match=r"GroupQueryAttention.*found 9"):
        compiled(feed | {"last": int32(2, 9)})
    feed["past_k"][0, :, 2:] = feed["past_v"][0, :, 2:] = np.nan
    assert_same(compiled(feed)["y"], expected)


def test_model_saved_after_onnxruntime_optimised_it(tmp_path):
    nodes = """
        features = Conv <pads = [1, 1, 1, 1]> (x, filters)
        active = Relu(features)
        tokens = Reshape(active, shape)
        turned = Transpose <perm = [0, 2, 1]> (tokens)
        products = MatMul(tokens, turned)
        scores = Mul(products, small)
        gate = Sigmoid(scores)
        gated = Mul(scores, gate)
        flat = Flatten(gated)
        dense = Gemm(flat, matrix)
        y = Tanh(dense)"""
    inputs = {"x": noise(1, 4, 3, 3)}
    weights = {"filters": CONV["w"], "shape": np.array([1, 4, 9]), "small": np.float32(0.1)}
    model = make_model(nodes, inputs, weights | {"matrix": noise(16, 3)})
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    optimised = onnx.load(options.optimized_model_filepath)
    assert {"FusedConv", "FusedMatMul", "FusedGemm"} <= {n.op_type for n in optimised.graph.node}
    assert_same(run_model(optimised, inputs)[0], expected)
