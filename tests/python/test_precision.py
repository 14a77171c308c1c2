"""What the execution mode and the precision hint do on the CPU."""

import platform

import numpy as np
import pytest
from small_models import make_model, noise

import ferrule

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="int16 is for x86")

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
