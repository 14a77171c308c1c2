"""load_config through ONNX Runtime, for each kind of device: read back, and seen to act."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from provider_sessions import needs_release, open_session
from small_models import assert_same, make_model, needs_int16, noise

import onnxruntime_ep_ferrule as provider

pytestmark = [needs_release(24), pytest.mark.usefixtures("pocl")]

# Each weight is too fine for 16 bits, and the input picks out the first row of them.
W = 1 + noise(64, 64) / 1e5
X = np.eye(1, 64, dtype=np.float32)
MODEL = make_model("y = MatMul(x, w)", {"x": X}, {"w": W})


def is_rounded(session):
    (y,) = session.run(None, {"x": X})
    assert_same(y, W[:1], atol=1e-3)
    return bool((y == 1).all())


@needs_int16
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
    assert list((tmp_path / "kernels").glob("*.kernel"))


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


IN_F16 = {"INFERENCE_PRECISION_HINT": "f16"}
ON_ONE_THREAD = {"INFERENCE_NUM_THREADS": 1}


def members_of(session):
    """The properties of each kind of device in use."""
    members = provider.get_properties(session)["DEVICE_PROPERTIES"]
    return {name.partition(".")[0]: properties for name, properties in members.items()}


@pytest.mark.parametrize("order", ["GPU,CPU", "CPU,GPU"])
def test_auto_takes_its_list_and_its_members_settings_from_its_section(order):
    own = {"MULTI_DEVICE_PRIORITIES": order, "ENABLE_STARTUP_FALLBACK": False}
    config = {"AUTO": own | {"DEVICE_PROPERTIES": {"GPU": IN_F16, "CPU": ON_ONE_THREAD}}}
    session = open_session(MODEL, device_type="AUTO", model_priority="HIGH", load_config=config)
    expected = own | {"MODEL_PRIORITY": "HIGH"}
    assert expected.items() <= provider.get_properties(session).items()
    ((chosen, properties),) = members_of(session).items()
    assert chosen == order[:3]
    assert config["AUTO"]["DEVICE_PROPERTIES"][chosen].items() <= properties.items()
    assert is_rounded(session) == (chosen == "GPU")


def test_multi_takes_turns_between_devices_that_have_their_own_sections():
    config = {"MULTI": {"SCHEDULE_POLICY": "ROUND_ROBIN"}, "GPU": IN_F16, "CPU": ON_ONE_THREAD}
    session = open_session(MODEL, device_type="MULTI:GPU.0,CPU", load_config=config)
    assert provider.get_properties(session)["SCHEDULE_POLICY"] == "ROUND_ROBIN"
    members = members_of(session)
    assert IN_F16.items() <= members["GPU"].items()
    assert (ON_ONE_THREAD | {"INFERENCE_PRECISION_HINT": "f32"}).items() <= members["CPU"].items()
    assert sum(is_rounded(session) for _ in range(8)) == 4


@pytest.mark.parametrize("gpu_section", [{}, IN_F16], ids=str)
def test_hetero_is_one_partition_and_logs_every_level(gpu_section, capfd):
    # Enough work to be worth the transfers, and then f64, which the GPU lacks.
    nodes = """rows = Tile(x, repeats)
        product = MatMul(rows, w)
        row = ReduceMax(product, axes)
        wide = Cast <to = 11> (row)
        size = Abs(wide)
        y = Cast <to = 1> (size)"""
    config = {"HETERO": {"LOG_LEVEL": "LOG_INFO"}, "GPU": gpu_section, "CPU": ON_ONE_THREAD}
    model = make_model(nodes, {"x": X}, {"w": W, "repeats": [8192, 1], "axes": [0]})
    session = open_session(model, device_type="HETERO:GPU,CPU", load_config=config)
    (partition,) = provider.get_partitions(session)
    assert partition.properties["HETERO_NUMBER_OF_SUBMODELS"] == 2
    assert ON_ONE_THREAD.items() <= members_of(session)["CPU"].items()
    assert gpu_section.items() <= members_of(session)["GPU"].items()
    assert is_rounded(session) == bool(gpu_section)
    logged = [line for line in capfd.readouterr().err.splitlines() if "LOG_LEVEL" in line]
    assert len(logged) == 3
    assert all("W:onnxruntime" in line and "section HETERO" in line for line in logged)


def test_batch_gathers_concurrent_runs():
    config = {"BATCH": {"AUTO_BATCH_TIMEOUT": 60_000}}
    session = open_session(MODEL, device_type="BATCH:CPU(4)", load_config=config)
    assert provider.get_properties(session)["OPTIMAL_BATCH_SIZE"] == 4
    rows = [np.roll(X, shift) for shift in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: session.run(None, {"x": x})[0], rows))
    assert_same(np.concatenate(results), W[:4], rtol=0, atol=1e-6)


def test_a_virtual_device_without_the_cpu_ignores_the_thread_settings():
    options = provider.session_options(device_type="MULTI:GPU", num_of_threads=1)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(MODEL.SerializeToString(), options)
    assert list(members_of(session)) == ["GPU"]
