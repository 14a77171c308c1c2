"""Finding GPUs, their properties, the kernel cache and their failures, on PoCL."""

import numpy as np
import pytest
from small_models import assert_same, make_model, noise

import ferrule
from ferrule import properties
from ferrule.properties import device, hint

X = noise(2, 3)
THROUGHPUT = {hint.performance_mode: hint.PerformanceMode.THROUGHPUT}

# For a new interpreter, since OpenCL reads its environment once.
PRELUDE = """
import os, sys, numpy as np, ferrule
core, model, x = ferrule.Core(), sys.argv[1], np.ones((2, 3), np.float32)
def error_of(action):
    try:
        action()
    except ferrule.Error as error:
        return str(error)
"""


pytestmark = pytest.mark.usefixtures("pocl")


@pytest.fixture
def core():
    """Not the shared one, which may remember settings and kernels."""
    return ferrule.Core()


@pytest.fixture
def in_new_process(run_python, negate_model, monkeypatch):
    """Runs a script where PoCL is the only driver, and returns the lines that it printed."""
    monkeypatch.setenv("OCL_ICD_VENDORS", "pocl.icd")
    return lambda script, model=negate_model: run_python(PRELUDE + script, model).splitlines()


@pytest.fixture
def compile_with(core, negate_model):
    return lambda config=None: core.compile_model(negate_model, "GPU", config)


def explanation(compiled, key):
    (line,) = (line for line in compiled.explain().splitlines() if line.split()[:1] == [key])
    return line


def test_the_only_gpu_has_two_names(core, negate_model):
    assert core.available_devices[:2] in (["CPU", "GPU"], ["CPU", "GPU.0"])
    for name in ("GPU", "GPU.0"):
        config = dict([device.properties("GPU.0", {"PERF_COUNT": True})])
        compiled = core.compile_model(negate_model, name, config)
        assert compiled.get_property(properties.execution_devices) == core.available_devices[1:2]
        assert compiled.get_property("PERF_COUNT")
        assert_same(compiled(X)[0], -X)


@pytest.mark.parametrize("name", ["GPU.99", "GPU.", "GPU.-1", "GPU.x"])
def test_a_gpu_that_is_not_there_is_named(core, negate_model, name):
    with pytest.raises(ferrule.Error, match=f"'{name}'; available: CPU, GPU"):
        core.compile_model(negate_model, name)


def test_several_gpus_are_numbered_and_configured_apart(in_new_process, monkeypatch):
    monkeypatch.setenv("POCL_DEVICES", "pthread pthread")
    assert in_new_process("""
print(*core.available_devices, *core.get_property("GPU", "AVAILABLE_DEVICES"))
config = ferrule.load_config('{"GPU": {"NUM_STREAMS": 2}, "GPU.1": {"NUM_STREAMS": 3}}')
for name in ("GPU", "GPU.1"):
    compiled = core.compile_model(model, name, config)
    where, streams = map(compiled.get_property, ("EXECUTION_DEVICES", "NUM_STREAMS"))
    print(*where, streams, compiled(x)[0].sum())
""") == ["CPU GPU.0 GPU.1 0 1", "GPU.0 2 -6.0", "GPU.1 3 -6.0"]


def test_using_the_cpu_loads_nothing_of_opencl(in_new_process):
    assert in_new_process("""
core.set_property({"PERFORMANCE_HINT": "THROUGHPUT", "CACHE_DIR": model + ".cache"})
core.compile_model(model, "CPU", ferrule.load_config('{"GPU": {"NUM_STREAMS": 2}}'))(x)
print("OpenCL" in open("/proc/self/maps").read())
core.available_devices
print("OpenCL" in open("/proc/self/maps").read())
""") == ["False", "True"]


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("LD_LIBRARY_PATH", "{folder}", "loader is missing"),
        ("OCL_ICD_VENDORS", "{folder}", "finds no driver"),
        ("FERRULE_OPENCL_DEVICES", "", "find no GPU"),
        ("FERRULE_OPENCL_DEVICES", "every", "FERRULE_OPENCL_DEVICES"),
    ],
)
def test_without_a_gpu_the_error_says_what_is_missing(
    in_new_process, monkeypatch, tmp_path, variable, value, reason
):
    (tmp_path / "libOpenCL.so.1").touch()
    monkeypatch.setenv(variable, value.format(folder=tmp_path))
    listed, error = in_new_process("""
print(*core.available_devices)
print(error_of(lambda: core.compile_model(model, "GPU")))
""")
    assert listed == "CPU"
    assert error.startswith("GPU is not available: ")
    assert reason in error


def test_the_child_of_a_fork_gets_an_error_and_keeps_the_cpu(in_new_process):
    *errors, child, parent = in_new_process("""
import gc, signal
compiled = core.compile_model(model, "GPU")
request = compiled.create_infer_request()
request.infer(x)
if os.fork() == 0:
    signal.alarm(60)
    print(error_of(lambda: request.infer(x)))
    print(error_of(lambda: (request.start_async(x), request.wait())))
    print(error_of(lambda: core.compile_model(model, "GPU")))
    print(error_of(lambda: ferrule.Core().compile_model(model, "GPU")))
    print(core.compile_model(model, "CPU")(x)[0].sum(), flush=True)
    del compiled, request, core
    gc.collect()
    os._exit(0)
assert os.wait()[1] == 0
print(request.infer(x)[0].sum())
""")
    assert ["child of a fork" in error for error in errors] == 4 * [True]
    assert child == parent == "-6.0"


def test_running_out_of_memory_leaves_the_model_usable(in_new_process, save_graph, monkeypatch):
    monkeypatch.setenv("POCL_MEMORY_LIMIT", "1")  # GiB
    model = save_graph("""
        outer (float[n, 1] a, float[1, m] b) => (float[n, m] y) { y = Add(a, b) }""")
    script = """
compiled = core.compile_model(model, "GPU")
add = lambda n: compiled([np.ones((n, 1), np.float32), np.ones((1, n), np.float32)])[0]
print(error_of(lambda: add(17000)))
print(add(3).sum())
"""
    error, total = in_new_process(script, model)
    assert "out of memory" in error
    assert total == "18.0"


def test_every_supported_property_can_be_read(core, compile_with):
    of_device = core.get_property("GPU", properties.supported_properties)
    facts = {key: core.get_property("GPU", key) for key in of_device}
    assert min(facts[device.compute_units], facts[device.memory_bytes]) > 0
    assert facts[device.capabilities] == ["FP32", "FP16", "EXPORT_IMPORT"]

    compiled = compile_with()
    of_model = compiled.get_property(properties.supported_properties)
    values = {key: compiled.get_property(key) for key in of_model}
    assert values[properties.num_streams] == 1
    assert values[properties.optimal_number_of_infer_requests] == 1
    assert {*of_device, *of_model} == {
        row.key for row in ferrule.describe_properties() if "GPU" in row.devices
    }


def test_a_key_of_the_cpu_is_refused_unless_it_is_for_all_devices(core, compile_with):
    threads = {properties.inference_num_threads: 1}
    for attempt in (
        lambda: compile_with(threads),
        lambda: compile_with(dict([device.properties("GPU", threads)])),
        lambda: core.set_property("GPU", threads),
        lambda: core.get_property("GPU", properties.inference_num_threads),
    ):
        with pytest.raises(ferrule.Error, match="INFERENCE_NUM_THREADS is a property of CPU, not"):
            attempt()

    core.set_property(threads | THROUGHPUT)
    compiled = compile_with()
    assert "set_property" in explanation(compiled, "PERFORMANCE_HINT")
    assert "INFERENCE_NUM_THREADS" not in compiled.explain()


def test_a_section_is_checked_only_when_its_device_is_used(core, compile_with, negate_model):
    config = ferrule.load_config('{"GPU": {"GPU_QUEUE_PRIORITY": "LOW"}}')
    assert "Skipped" in core.compile_model(negate_model, "CPU", config).explain()
    with pytest.raises(ferrule.Error, match=r"section GPU: unknown property 'GPU_QUEUE_PRIORITY'"):
        compile_with(config)


def test_throughput_runs_requests_on_several_queues(compile_with):
    compiled = compile_with(THROUGHPUT | {"ALLOW_AUTO_BATCHING": False})
    queue = ferrule.AsyncInferQueue(compiled)
    assert len(queue) == 2 * compiled.get_property(properties.num_streams) >= 4
    results = {}
    queue.set_callback(lambda request, n: results.update({n: request.results[0].copy()}))
    for n in range(2, 42):
        queue.start_async(noise(n, 3), n)
    queue.wait_all()
    for n in range(2, 42):
        assert_same(results[n], -noise(n, 3))


def test_perf_count_times_each_launch(compile_with):
    request = compile_with({properties.enable_profiling: True}).create_infer_request()
    for _ in range(2):
        request.infer(X)
        (step,) = request.profiling_info
        assert step.seconds > 0


@pytest.mark.parametrize(
    ("config", "precision"),
    [
        ({}, "f32"),
        ({hint.execution_mode: "PERFORMANCE"}, "f16"),
        ({hint.inference_precision: "f16"}, "f16"),
        ({hint.execution_mode: "PERFORMANCE", hint.inference_precision: "f32"}, "f32"),
        ({hint.inference_precision: "dynamic"}, "f32"),
    ],
)
def test_the_precision_that_reads_back_is_the_one_in_use(core, config, precision):
    x, w = noise(4, 16), noise(16, 8)
    model = make_model("y = MatMul(x, w)", {"x": x}, {"w": w})
    compiled = core.compile_model(model.SerializeToString(), "GPU", config)
    assert compiled.get_property(hint.inference_precision) == precision
    assert_same(compiled(x)[0], x @ (w.astype(np.float16) if precision == "f16" else w))


def test_cache_dir_keeps_kernels_and_replaces_a_damaged_one(negate_model, tmp_path):
    folder = tmp_path / "кэш" / "内核"

    def run_on_new_core():
        compiled = ferrule.Core().compile_model(negate_model, "GPU", {properties.cache_dir: folder})
        assert_same(compiled(X)[0], -X)
        (entry,) = folder.glob("*.kernel")
        return entry, entry.stat().st_ino

    entry, inode = run_on_new_core()
    assert run_on_new_core() == (entry, inode)
    entry.chmod(0o600)
    entry.write_bytes(entry.read_bytes()[:-100])
    assert run_on_new_core()[1] != inode


def test_a_cache_dir_that_cannot_be_written_is_a_warning(compile_with, negate_model, capfd):
    compiled = compile_with({"CACHE_DIR": negate_model / "kernels", "LOG_LEVEL": "WARNING"})
    assert_same(compiled(X)[0], -X)
    assert "CACHE_DIR: new kernels cannot be kept" in capfd.readouterr().err


def test_the_command_uses_the_gpu(cli, cli_error, negate_model, tmp_path):
    def output(*arguments):
        process = cli(*arguments)
        assert (process.returncode, process.stderr) == (0, "")
        return process.stdout

    assert "GPU_EXECUTION_UNITS_COUNT" in output("devices")
    assert "queue" in output("explain", negate_model, "-d", "GPU", "-hint", "throughput")

    np.save(tmp_path / "x.npy", X)
    output("run", negate_model, "x.npy", "-d", "GPU", "-o", "y.npz")
    assert_same(np.load(tmp_path / "y.npz")["y"], -X)

    bench = ["bench", "-m", negate_model, "-d", "GPU", "-data_shape", "[2,3]", "-niter", "8"]
    assert "2 streams for GPU" in output(*bench, "-nstreams", "2", "-pc", "-cdir", "kernels")
    assert any((tmp_path / "kernels").iterdir())
    assert "bench" in cli_error("tune", negate_model, "-d", "GPU")
