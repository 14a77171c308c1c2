"""Making IR files with the real OpenVINO, which is the oracle for them too."""

import numpy as np
import openvino as ov
from openvino import opset13 as ops

# In f32, with no quantisation that the model does not ask for.
EXACT = {
    "EXECUTION_MODE_HINT": "ACCURACY",
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    "KV_CACHE_PRECISION": "f32",
    "INFERENCE_NUM_THREADS": "1",
}
ORACLE = ov.Core()


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def parameter(shape, name="x", dtype=np.float32):
    node = ops.parameter(ov.PartialShape(shape), dtype, name=name)
    node.output(0).get_tensor().set_names({name})
    return node


def named(node, *names):
    output = node.output(0) if isinstance(node, ov.Node) else node
    output.get_tensor().set_names(set(names))
    return output


def save(folder, model, halves=False):
    path = folder / "model.xml"
    ov.save_model(model, path, compress_to_fp16=halves)
    return path


def oracle_request(path):
    return ORACLE.compile_model(path, "CPU", EXACT).create_infer_request()


def assert_same(actual, expected, tolerance=1e-5):
    """Of all the outputs. The tolerance is a share of the largest element."""
    for ours, theirs in zip(actual.values(), expected.values(), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind != "f":
            np.testing.assert_array_equal(ours, theirs)
            continue
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * float(largest))


def check(core, path, inputs, tolerance=1e-5):
    """Compares the two runtimes, and returns the names of Ferrule's kernels."""
    request = core.compile_model(path, "CPU", {"PERF_COUNT": True}).create_infer_request()
    assert_same(request.infer(inputs), oracle_request(path).infer(inputs), tolerance)
    return [step.exec_type for step in request.profiling_info]
