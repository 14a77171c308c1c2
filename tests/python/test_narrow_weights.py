"""Weights of 16 bits and fewer stay that size, whichever operator holds them."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from small_models import assert_same, make_model, noise

import ferrule

DEPTH, COLUMNS = 256, 96
RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(0, 16, (DEPTH, COLUMNS), np.uint8)
SCALES = RANDOM.uniform(0.01, 0.1, (DEPTH // 32, COLUMNS)).astype(np.float32)
DECODED = (CODES - 8.0) * SCALES.repeat(32, 0)
HALVES = DECODED.astype(np.float16)
BRAINS = DECODED.astype(ml_dtypes.bfloat16)

# The nodes, the weights, what those stand for, and their bits with the scales'.
STORED = {
    "MatMulNBits": (
        "y = com.microsoft.MatMulNBits <K = 256, N = 96, block_size = 32> (x, w, s)",
        {"w": (CODES[::2] | CODES[1::2] << 4).T.reshape(COLUMNS, -1, 16), "s": SCALES.T},
        DECODED,
        5,
    ),
    "blocks": (
        "d = DequantizeLinear <axis = 0, block_size = 32> (w, s)\ny = MatMul(x, d)",
        {"w": (CODES.astype(np.int8) - 8).astype(ml_dtypes.int4), "s": SCALES},
        DECODED,
        5,
    ),
    "columns": (
        "d = DequantizeLinear <axis = 0> (w, s)\ny = Gemm <transB = 1> (x, d)",
        {"w": CODES.T, "s": SCALES[0]},
        CODES * SCALES[0],
        8.25,
    ),
    "f16": (
        "h = Cast <to = 10> (x)\np = MatMul(h, w)\ny = Identity(p)",
        {"w": HALVES},
        HALVES,
        16,
    ),
    "bf16": ("d = Cast <to = 1> (w)\ny = MatMul(x, d)", {"w": BRAINS}, BRAINS, 16),
}


def request_for(kind, device):
    nodes, weights, *_ = STORED[kind]
    model = make_model(nodes, {"x": noise(1, DEPTH)}, weights, opset=21, dynamic=True)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    compiled = ferrule.Core().compile_model(model.SerializeToString(), device, {"PERF_COUNT": True})
    return compiled.create_infer_request()


@pytest.mark.parametrize("kind", ["MatMulNBits", "bf16"])
def test_the_gpu_decodes_them(kind, monkeypatch):
    monkeypatch.setenv("FERRULE_OPENCL_DEVICES", "all")
    x = noise(1, DEPTH)
    assert_same(request_for(kind, "GPU").infer(x)[0], request_for(kind, "CPU").infer(x)[0])


@pytest.mark.parametrize("kind", STORED)
def test_a_product_reads_weights_in_their_own_size(kind):
    *_, decoded, bits = STORED[kind]
    request = request_for(kind, "CPU")
    for rows, kernel in ((20, "expanded"), (1, "streamed")):
        x = noise(rows, DEPTH).astype(np.float16).astype(np.float32)
        (y,) = request.infer(x).values()
        expected = (x @ decoded.astype(np.float64)).astype(y.dtype)
        assert_same(y, expected, rtol=1e-3 if y.dtype == np.float16 else 1e-5)
        (product,) = (step for step in request.profiling_info if "product" in step.exec_type)
        assert product.exec_type.startswith(kernel)
    assert product.bytes <= DEPTH * COLUMNS * bits / 8 + 4 * (DEPTH + COLUMNS)
