"""What the execution mode and the precision hint do on the CPU."""

import numpy as np
import pytest
from small_models import make_model, needs_int16, noise, run_model

import ferrule

pytestmark = needs_int16

PERFORMANCE = {"EXECUTION_MODE_HINT": "PERFORMANCE"}
X, WEIGHTS = noise(20, 512), noise(512, 256)


def multiply(weights, config):
    """The precision that reads back, and the error over the largest result."""
    model = make_model("y = MatMul(x, w)", {"x": X}, {"w": weights})
    compiled = ferrule.Core().compile_model(model.SerializeToString(), "CPU", config)
    exact = X.astype(np.float64) @ weights
    error = np.abs(compiled(X)[0] - exact).max() / np.abs(exact).max()
    return compiled.get_property("INFERENCE_PRECISION_HINT"), error


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"EXECUTION_MODE_HINT": "ACCURACY"},
        {"INFERENCE_PRECISION_HINT": "dynamic"},
        PERFORMANCE | {"INFERENCE_PRECISION_HINT": "f32"},
    ],
)
def test_it_takes_leave_to_use_less_than_f32(config):
    precision, error = multiply(WEIGHTS, config)
    assert precision == "f32"
    assert error < 2e-6


@pytest.mark.parametrize(
    "config",
    [PERFORMANCE, *({"INFERENCE_PRECISION_HINT": name} for name in ("bf16", "f16", "i16"))],
)
def test_any_leave_to_use_16_bits_gives_int16(config):
    precision, error = multiply(WEIGHTS, config)
    assert precision == "i16"
    assert 1e-5 < error < 4e-4


def test_a_selection_stays_exact_and_reads_back_f32():
    assert multiply(np.eye(512, 256, dtype=np.float32), PERFORMANCE) == ("f32", 0)


IMAGE, FILTERS = noise(1, 128, 9, 9), noise(128, 128, 1, 1)
HEADS = noise(1, 2, 40, 32)
CODES = np.random.default_rng(0).integers(0, 256, (256, 16, 16), np.uint8)
# The nodes, the input and the weights.
LAYERS = {
    "f16": ("w = Cast<to=1>(h)\ny = MatMul(x, w)", X, {"h": WEIGHTS.astype(np.float16)}),
    "4 bits": (
        "y = com.microsoft.MatMulNBits<K=512, N=256, bits=4, block_size=32>(x, codes, scales)",
        X,
        {"codes": CODES, "scales": noise(256 * 16)},
    ),
    "siblings": (
        "a = MatMul(x, v)\nb = MatMul(x, w)\ny = Concat<axis=1>(a, b)",
        X,
        {"v": noise(512, 240), "w": WEIGHTS},
    ),
    "block": (
        "p = MaxPool<kernel_shape=[2, 2]>(x)\ny = Conv(p, w)",
        IMAGE,
        {"w": FILTERS},
    ),
    "prologue": ("s = Tanh(x)\ny = Conv(s, w)", IMAGE, {"w": FILTERS}),
    "attention": (
        "k = Transpose<perm=[0, 1, 3, 2]>(x)\ns = MatMul(x, k)\np = Softmax(s)\ny = MatMul(p, x)",
        HEADS / 2,
        {},
    ),
    "depthwise": ("y = Conv<group=128>(x, w)", IMAGE, {"w": noise(128, 1, 3, 3)}),
    "several matrices": ("y = MatMul(x, w)", X, {"w": noise(2, 512, 256)}),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_what_reads_back_is_what_runs(layer):
    nodes, x, weights = LAYERS[layer]
    model = make_model(nodes, {"x": x}, weights)
    model.opset_import.add(domain="com.microsoft", version=1)
    compiled = ferrule.Core().compile_model(model.SerializeToString(), "CPU", PERFORMANCE)
    (exact,) = run_model(model, {"x": x})
    error = np.abs(compiled(x)[0] - exact).max()
    is_int16 = layer not in ("depthwise", "several matrices")
    assert compiled.get_property("INFERENCE_PRECISION_HINT") == ("i16" if is_int16 else "f32")
    assert (error > 1e-5 * np.abs(exact).max()) == is_int16
