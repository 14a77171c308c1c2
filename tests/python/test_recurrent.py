"""LSTM, GRU and RNN against ONNX Runtime, on the fast step and on the reference kernel."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from small_models import assert_same, compile_model, make_model, noise, run_model

import ferrule

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
CELLS = [
    ("RNN", {}),
    ("GRU", {}),
    ("GRU", {"linear_before_reset": 1}),
    ("LSTM", {}),
    ("LSTM", {"peepholes": True, "clip": 0.7}),
    ("LSTM", {"input_forget": 1}),
]


def layer(kind, *, steps=5, batch=3, units=7, lengths=None, peepholes=False, **attributes):
    """The node, its inputs and its weights."""
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    width = GATES[kind] * units
    inputs = {"x": noise(steps, batch, 6), "h": noise(directions, batch, units)}
    weights = {
        "w": noise(directions, width, 6) / 3,
        "r": noise(directions, width, units) / units**0.5,
        "b": noise(directions, 2 * width) / 3,
    }
    if lengths is not None:
        inputs["lengths"] = np.array(lengths, np.int32)
    if kind == "LSTM":
        inputs["c"] = inputs["h"][..., ::-1].copy()
    if peepholes:
        weights["p"] = noise(directions, 3 * units)
    names = ["x", "w", "r", "b", "lengths", "h", "c", "p"][: 8 if kind == "LSTM" else 6]
    names = [name if name in inputs | weights else "" for name in names]
    outputs = ["y", "last_h", "last_c"][: 3 if kind == "LSTM" else 2]
    return helper.make_node(kind, names, outputs, hidden_size=units, **attributes), inputs, weights


def model_of(node, inputs, weights, **options):
    return make_model([node], inputs, weights, outputs=node.output, **options)


def as_type(arrays, dtype):
    return {name: x.astype(dtype) if x.dtype.kind == "f" else x for name, x in arrays.items()}


def assert_matches_onnxruntime(node, inputs, weights, types=(np.float32, np.float64)):
    model = model_of(node, inputs, weights)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for dtype in types:
        given = as_type(inputs, dtype)
        model = model_of(node, given, as_type(weights, dtype), dynamic=True)
        for actual, wanted in zip(run_model(model, given), expected, strict=True):
            assert_same(actual, wanted.astype(dtype))


@pytest.mark.parametrize("lengths", [None, [2, 5, 0]])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("kind", "options"), CELLS)
def test_cells(kind, options, direction, lengths):
    assert_matches_onnxruntime(*layer(kind, direction=direction, lengths=lengths, **options))


@pytest.mark.parametrize(("batch", "units"), [(1, 200), (9, 40), (9, 300)])
@pytest.mark.parametrize(("kind", "options"), CELLS[1:5])
def test_layers_that_threads_share(kind, options, batch, units):
    lengths = [6 - row % 4 for row in range(batch)]
    parts = layer(kind, steps=6, batch=batch, units=units, lengths=lengths, **options)
    assert_matches_onnxruntime(*parts, types=[np.float32])


@pytest.mark.parametrize(
    ("names", "alphas", "betas"),
    [
        (["HardSigmoid", "LeakyRelu", "Relu"], [0.3, 0.1], [0.4]),
        (["Softsign", "ScaledTanh", "Affine"], [1.5, 0.5], [0.7, 0.1]),
        (["Sigmoid", "Elu", "Softplus"], [0.9], [0.0]),
        (["Sigmoid", "ThresholdedRelu", "Tanh"], [0.2], [0.0]),
    ],
)
def test_activations(names, alphas, betas):
    options = {"activations": names, "activation_alpha": alphas, "activation_beta": betas}
    assert_matches_onnxruntime(*layer("LSTM", **options))


@pytest.mark.parametrize("kind", GATES)
def test_batch_first_with_weights_as_inputs(kind):
    node, inputs, weights = layer(kind, direction="bidirectional")
    y, *states = run_model(model_of(node, inputs, weights), inputs)
    node.attribute.append(helper.make_attribute("layout", 1))
    inputs = {name: x.swapaxes(0, 1) for name, x in inputs.items()} | weights
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    results = run_model(model_of(node, inputs, {}, dynamic=True), inputs)
    for actual, wanted in zip(results, expected, strict=True):
        assert_same(actual, wanted)


@pytest.mark.parametrize(("steps", "batch"), [(0, 3), (5, 0)])
def test_empty_input(steps, batch):
    node, inputs, weights = layer("LSTM", steps=steps, batch=batch)
    y, h, c = run_model(model_of(node, inputs, weights, dynamic=True), inputs)
    assert y.shape == (steps, 1, batch, 7)
    assert_same(np.stack([h, c]), np.zeros((2, 1, batch, 7), np.float32))


def test_bad_lengths_and_states_leave_the_model_usable():
    node, inputs, weights = layer("GRU", lengths=[1, 2, 3])
    compiled = compile_model(model_of(node, inputs, weights, dynamic=True))
    expected = compiled(inputs)["y"].copy()
    with pytest.raises(ferrule.Error, match=r"GRU.*from 0 to 5, found 6"):
        compiled(inputs | {"lengths": np.array([1, 6, 3], np.int32)})
    with pytest.raises(ferrule.Error, match=r"GRU.*initial state"):
        compiled(inputs | {"h": noise(1, 2, 7)})
    assert_same(compiled(inputs)["y"], expected)
