"""The CUDA driver, on a stand-in for NVIDIA's that ends the process if a rule is broken."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from small_models import make_model, noise

import ferrule

STAND_IN = Path(__file__).parents[2] / "build" / "tests" / "cpp" / "cuda_stand_in"
X, W = noise(20, 32), noise(32, 32)

PRELUDE = """
import gc, os, sys, numpy as np, ferrule
from cuda_stand_in import *
from numpy.testing import assert_allclose
core, model = ferrule.Core(), sys.argv[1]
noise = lambda *shape: np.random.default_rng(shape).standard_normal(shape, np.float32)
x, w = noise(20, 32), noise(32, 32)
def check(y, x=x):
    expected = x.astype(np.float64) @ w @ w
    assert_allclose(y, expected, atol=4e-6 * abs(expected).max())
"""


@pytest.fixture
def on_stand_in(run_python, monkeypatch, tmp_path):
    """Runs a script of assertions, by default with a model of two products."""
    assert STAND_IN.is_dir(), "scripts/setup --tests builds it"
    monkeypatch.setenv("LD_LIBRARY_PATH", os.fspath(STAND_IN))
    monkeypatch.setenv("PYTHONPATH", os.fspath(Path(__file__).parent), prepend=os.pathsep)
    products = make_model("h = MatMul(x, w)\ny = MatMul(h, w)", {"x": X}, {"w": W}, dynamic=True)

    def run(script, model=products):
        onnx.save(model, tmp_path / "model.onnx")
        return run_python(PRELUDE + script, tmp_path / "model.onnx")

    return run


def test_cards_are_listed_before_opencl_and_only_on_demand(on_stand_in, pocl):
    on_stand_in("""
loaded = lambda name: name in open("/proc/self/maps").read()
check(core.compile_model(model, "CPU")(x)[0])
assert not calls("cuCtxPopCurrent_v2") and not loaded("libcudnn_graph")
names = [core.get_property(device, "FULL_DEVICE_NAME") for device in core.available_devices[1:]]
assert names[:2] == ["Stand-in for sm_90", "Stand-in for sm_80"] and len(names) == 3
assert not calls("cuStreamCreate") and not loaded("libcudnn_graph")
assert "cuBLASLt 12.9 is asked for products" in core.compile_model(model, "GPU.1").explain()
os.environ["FERRULE_GPU_DRIVER"] = "opencl"
assert ferrule.Core().available_devices == ["CPU", "GPU"]
""")


def test_a_plan_that_comes_again_is_one_launch_of_a_graph(on_stand_in):
    on_stand_in("""
compiled = core.compile_model(model, "GPU")
counted = "cublasLtMatmulAlgoGetHeuristic", "cublasLtMatmul", "cuGraphLaunch", "pageable copy"
def cost_of(x):
    before = list(map(calls, counted))
    check(compiled(x)[0], x)
    return [calls(name) - count for name, count in zip(counted, before)]
assert cost_of(x)[0] == 1, "the two products are one problem"
assert cost_of(x + 1) == [0, 2, 1, 0]
assert cost_of(x + 2) == [0, 0, 1, 0]
cost_of(x[:9])
assert cost_of(x + 3) == [0, 0, 1, 0]
cost_of(noise(5000, 32))  # which moves every buffer, and takes two pieces to upload
assert cost_of(x + 4) == [0, 2, 0, 0]
""")


def test_a_capture_that_fails_leaves_plain_launches(on_stand_in):
    on_stand_in("""
compiled = core.compile_model(model, "GPU")
compiled(x)
refuse("cuStreamEndCapture")
before = calls("cuStreamEndCapture")
for n in range(6):
    check(compiled(x + n)[0], x + n)
assert calls("cuStreamEndCapture") - before == 3
""")


@pytest.mark.parametrize("function", ["cublasLtCreate", "cublasLtMatmulAlgoGetHeuristic"])
def test_what_a_library_declines_is_left_to_our_kernel(on_stand_in, function):
    on_stand_in(f"""
refuse("{function}")
request = core.compile_model(model, "GPU", {{"PERF_COUNT": True}}).create_infer_request()
check(request.infer(x)[0])
assert [step.exec_type for step in request.profiling_info] == 2 * ["product_16"]
assert all(step.seconds > 0 for step in request.profiling_info)
refuse("cuLaunchKernel")
assert "the GPU could not launch a kernel" in error_of(lambda: request.infer(x))
check(core.compile_model(model, "AUTO:GPU,CPU", {{"ENABLE_STARTUP_FALLBACK": False}})(x)[0])
""")


def test_streams_run_side_by_side_and_free_all_that_they_took(on_stand_in):
    on_stand_in("""
def serve():
    config = {"NUM_STREAMS": 3, "ALLOW_AUTO_BATCHING": False}
    queue, results = ferrule.AsyncInferQueue(core.compile_model(model, "GPU", config), 6), {}
    queue.set_callback(lambda request, n: results.update({n: request.results[0]}))
    for n in range(30):
        queue.start_async(x * (n / 30), n)
    queue.wait_all()
    for n in range(30):
        check(results[n], x * (n / 30))
serve()
gc.collect()
assert cuda.stand_in_objects() == 2, "the card's streams for constants and for trials"
cuda.cuCtxGetCurrent(byref(context := c_void_p()))
assert context.value is None
""")


def test_the_child_of_a_fork_gets_an_error(on_stand_in):
    on_stand_in("""
compiled = core.compile_model(model, "GPU")
compiled(x)
if os.fork() == 0:
    actions = [lambda: compiled(x), lambda: compiled(x[:9])]
    actions += [lambda: core.compile_model(model, "GPU")]
    actions += [lambda: ferrule.Core().compile_model(model, "GPU")]
    assert all("CUDA does not work in the child" in error_of(action) for action in actions)
    before = calls("cuMemFree_v2")
    del compiled, core, actions
    gc.collect()
    os._exit(calls("cuMemFree_v2") - before)
assert os.wait()[1] == 0
check(compiled(x)[0])
""")


def test_cuda_tensors_go_in_and_out_without_the_host(on_stand_in):
    on_stand_in("""
compiled = core.compile_model(model, "GPU.1")
compiled(x)
given = CudaArray(x, card=1)
copies = calls("cuMemcpyHtoDAsync_v2"), calls("cuMemcpyDtoHAsync_v2")
first = compiled(given)[0]
second = compiled({"x": first})[0]
assert (calls("cuMemcpyHtoDAsync_v2"), calls("cuMemcpyDtoHAsync_v2")) == copies
assert given.streams == [1] and first.__dlpack_device__() == (2, 1)
check(fetch(first))
check(fetch(second), fetch(first))
check(compiled(x)[0])

capsule, held = first.__dlpack__(), cuda.stand_in_objects()
del first, second
assert cuda.stand_in_objects() == held - 1, "a reader keeps its tensor alive"
del capsule
assert cuda.stand_in_objects() == held - 2

request, place = compiled.create_infer_request(), CudaArray(np.zeros_like(x), card=1)
request.set_output_tensor(ferrule.Tensor.from_dlpack(place))
request.start_async(x)
request.wait()
check(fetch(place))
request.results[0].__dlpack__(stream=7)
assert place.streams[-1] == 7
""")


def test_a_cuda_tensor_is_refused_where_it_cannot_be_read(on_stand_in):
    on_stand_in("""
given = CudaArray(x)
for device in ("CPU", "GPU.1", "MULTI:GPU.0,CPU"):
    error = error_of(lambda: core.compile_model(model, device)(given))
    assert "input 'x' is on CUDA device 0" in error, error
compiled = core.compile_model(model, "GPU")
assert "contiguous" in error_of(lambda: compiled(CudaArray(x, strides=(1, 20))))
tensor = ferrule.Tensor.from_dlpack(given)
assert "from_dlpack" in error_of(lambda: tensor.data)
assert "from_dlpack" in error_of(lambda: np.asarray(tensor))
assert "on the GPU" in error_of(lambda: tensor.copy_to(ferrule.Tensor(x)))
assert "on the host" in error_of(lambda: ferrule.Tensor.of_items(ferrule.Type.f32, [tensor]))
request = compiled.create_infer_request()
request.set_output_tensor(ferrule.Tensor.from_dlpack(CudaArray(x[:3])))
assert "output 'y': the shape [20,32] needs" in error_of(lambda: request.infer(x))
""")


def test_host_tensors_speak_dlpack_too():
    array = X.copy()
    assert np.shares_memory(np.from_dlpack(ferrule.Tensor.from_dlpack(array)), array)


def every_kind_of_kernel():
    """A convolutional network, a transformer, and the operators that neither has."""
    nodes = """
        a = Conv<pads = [1, 1, 1, 1]>(image, filters)
        b = HardSwish(a)
        c = Conv<group = 16, pads = [1, 1, 1, 1]>(b, depthwise)
        d = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c)
        e = Resize<mode = "linear">(d, , twice)
        f = Pad<mode = "reflect">(e, pads)
        g = GridSample(f, grid)
        h = GlobalAveragePool(g)
        tokens = Gather(table, ids)
        normal = LayerNormalization(tokens, gains)
        q = MatMul(normal, w)
        k = Transpose<perm = [0, 2, 1]>(q)
        scores = MatMul(q, k)
        weights = Softmax(scores)
        mixed = MatMul(weights, normal)
        first = Slice(mixed, zero, one, one)
        scores1 = MatMul(first, k)
        weights1 = Softmax(scores1)
        mixed1 = MatMul(weights1, normal)
        logits = MatMul(mixed1, w)
        odds = Softmax(logits)
        best, places = TopK(odds, one)
        winner = ArgMax<axis = 2>(mixed)
        sums = CumSum(tokens, axis)
        norms = ReduceL2(sums, one)
        quotients = Div(ids, places)
        scattered = ScatterElements<axis = 1, reduction = "add">(ids, ids, ids)
        """
    inputs = {
        "image": noise(1, 16, 12, 12),
        "grid": noise(1, 4, 4, 2),
        "ids": np.zeros((1, 24), np.int64),
    }
    weights = {
        "filters": noise(16, 16, 3, 3),
        "depthwise": noise(16, 1, 3, 3),
        "twice": np.float32([1, 1, 2, 2]),
        "pads": np.int64([0, 0, 1, 1] * 2),
        "table": noise(50, 32),
        "gains": noise(32),
        "w": W,
        "zero": np.int64([0]),
        "one": np.int64([1]),
        "axis": np.int64(1),
    }
    outputs = "h", "best", "winner", "norms", "quotients", "scattered"
    return make_model(nodes, inputs, weights, outputs=outputs)


@pytest.mark.parametrize(("device", "precision"), [("GPU.0", "f16"), ("GPU.1", "f32")])
def test_nvrtc_compiles_the_kernels_for_sm_90_and_sm_80(on_stand_in, device, precision):
    kernels = on_stand_in(
        f"""
for function in ("kernels", "cublasLtCreate", "cudnnCreate"):
    refuse(function)
config = {{"INFERENCE_PRECISION_HINT": "{precision}", "PERF_COUNT": True}}
compiled = core.compile_model(model, "{device}", config)
request = compiled.create_infer_request()
request.infer([np.zeros(port.shape, port.element_type.to_dtype()) for port in compiled.inputs])
print(*(step.exec_type for step in request.profiling_info))
""",
        every_kind_of_kernel(),
    )
    assert set(kernels.split()) >= {
        *("product_16", "matrix_vector", "direct", "attention_1", "attention_16", "elementwise"),
        *("pool", "resize", "pad", "grid_sample", "gather", "scatter_reduce", "copy"),
        *("softmax", "layer_norm", "reduce", "spread", "arg_extreme", "running_total", "top_k"),
    }
