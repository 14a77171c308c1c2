"""load_config through ONNX Runtime, for each kind of device: read back, and seen to act."""

import numpy as np
import pytest
from provider_sessions import needs_release, open_session
from small_models import assert_same, make_model, noise

import onnxruntime_ep_ferrule as provider

pytestmark = needs_release(24)

# Each weight is too fine for 16 bits, and the input picks out the first row of them.
W = 1 + noise(64, 64) / 1e5
X = np.eye(1, 64, dtype=np.float32)
MODEL = make_model("y = MatMul(x, w)", {"x": X}, {"w": W})


@pytest.fixture(autouse=True)
def _list_pocl(monkeypatch):
    monkeypatch.setenv("FERRULE_OPENCL_DEVICES", "all")


def is_rounded(session):
    (y,) = session.run(None, {"x": X})
    assert_same(y, W[:1], atol=1e-3)
    return bool((y == 1).all())


@pytest.mark.parametrize(
    ("options", "precision"),
    [
        ({}, "f32"),
        ({"precision": "FP16"}, "f16"),
        ({"load_config": {"GPU": {"INFERENCE_PRECISION_HINT": "f16"}}}, "f16"),
        ({"load_config": {"CPU": {"INFERENCE_PRECISION_HINT": "f16"}}}, "f32"),
        ({"precision": "FP16", "load_config": {"GPU": {"INFERENCE_PRECISION_HINT": "f32"}}}, "f32"),
    ],
    ids=str,
)
def test_the_gpu_takes_its_own_section(options, precision):
    session = open_session(MODEL, device_type="GPU", **options)
    assert provider.get_properties(session)["INFERENCE_PRECISION_HINT"] == precision
    assert is_rounded(session) == (precision == "f16")


def test_the_gpu_fills_the_cache_folder(save_graph, tmp_path):
    model = save_graph("g (float[3] x) => (float[3] y) { y = Asinh(x) }")
    open_session(model, device_type="GPU", cache_dir=tmp_path / "kernels")
    assert list((tmp_path / "kernels").iterdir())


@pytest.mark.parametrize(
    ("options", "precision"),
    [
        ({}, "f32"),
        ({"precision": "FP16"}, "i16"),
        ({"load_config": {"CPU": {"EXECUTION_MODE_HINT": "PERFORMANCE"}}}, "i16"),
        ({"load_config": {"GPU": {"EXECUTION_MODE_HINT": "PERFORMANCE"}}}, "f32"),
    ],
    ids=str,
)
def test_the_cpu_takes_its_own_section(options, precision):
    x, w = noise(64, 256), noise(256, 256)
    session = open_session(make_model("y = MatMul(x, w)", {"x": x}, {"w": w}), **options)
    assert provider.get_properties(session)["INFERENCE_PRECISION_HINT"] == precision
    error = np.abs(session.run(None, {"x": x})[0] - x.astype(float) @ w).max()
    assert 3e-4 < error < 0.1 if precision == "i16" else error < 3e-4
