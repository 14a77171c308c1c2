"""AUTO and MULTI on the real CPU and on PoCL, from Python and from the command."""

import json
import re
import time

import numpy as np
import pytest
from small_models import assert_same, make_model, noise

import ferrule
from ferrule import properties
from ferrule.properties import device, intel_auto

X = noise(2, 3)
FOR_AUTO = {
    "ENABLE_STARTUP_FALLBACK": "NO",
    "ENABLE_RUNTIME_FALLBACK": "NO",
    "EXECUTION_MODE_HINT": "ACCURACY",
    "LOG_LEVEL": "LOG_DEBUG",
}
FOR_MULTI = {
    "MULTI": {"SCHEDULE_POLICY": "ROUND_ROBIN", "LOG_LEVEL": "LOG_INFO"},
    "CPU": {"NUM_STREAMS": 1, "PERF_COUNT": True},
    "GPU": {"NUM_STREAMS": 3},
}


pytestmark = pytest.mark.usefixtures("pocl")


@pytest.fixture
def core():
    return ferrule.Core()


@pytest.fixture
def gpu(core):
    return core.available_devices[1]


def wait_for_handover(compiled):
    deadline = time.monotonic() + 100
    while compiled.get_property(properties.execution_devices) == ["(CPU)"]:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_auto_is_the_default_and_leaves_opencl_alone_for_a_tiny_model(run_python, negate_model):
    script = """
import sys, ferrule
compiled = ferrule.Core().compile_model(sys.argv[1])
print(compiled.explain())
print("libOpenCL" in open("/proc/self/maps").read())
"""
    first, *lines, has_opencl = run_python(script, negate_model).splitlines()
    assert (first, has_opencl) == ("AUTO", "False")
    assert any(line.startswith("No GPU is looked for") for line in lines)


def test_the_config_for_auto_applies_reads_back_and_is_logged(core, gpu, negate_model, capfd):
    core.set_property({"EXECUTION_MODE_HINT": "PERFORMANCE"})
    config = ferrule.load_config(json.dumps({"AUTO": FOR_AUTO}))
    compiled = core.compile_model(negate_model, f"AUTO:{gpu},CPU", config)
    assert compiled.get_property(properties.execution_devices) == [gpu]  # with no stand-in first
    assert compiled.get_property(intel_auto.enable_startup_fallback) is False
    assert compiled.get_property(intel_auto.enable_runtime_fallback) is False
    assert compiled.get_property(device.properties)[gpu]["EXECUTION_MODE_HINT"] == "ACCURACY"
    log = capfd.readouterr().err
    assert log == "ferrule: compiled for " + compiled.explain()
    logged = re.findall(r"(\w+) +(\w+) +\(load_config section AUTO\)", log)
    assert dict(logged) == FOR_AUTO
    assert logged.count(("LOG_LEVEL", "LOG_DEBUG")) == 2
    assert_same(compiled(X)[0], -X)


def test_multi_gives_each_device_its_own_section(core, gpu, negate_model, capfd):
    config = ferrule.load_config(json.dumps(FOR_MULTI))
    compiled = core.compile_model(negate_model, f"MULTI:{gpu},CPU", config)
    assert compiled.get_property(properties.execution_devices) == [gpu, "CPU"]
    assert compiled.get_property(properties.num_streams) == {"CPU": 1, gpu: 3}
    assert compiled.get_property("PERFORMANCE_HINT") == "THROUGHPUT"
    logged = re.findall(r"NUM_STREAMS +(\d) +\(load_config section (\w+)", capfd.readouterr().err)
    assert logged == [("3", "GPU"), ("1", "CPU")]

    request = compiled.create_infer_request()
    for is_on_cpu in (False, True, False, True):
        assert_same(request.infer(X)[0], -X)
        assert bool(request.profiling_info) == is_on_cpu

    results = {}
    queue = ferrule.AsyncInferQueue(compiled)
    queue.set_callback(lambda done, number: results.update({number: done.results[0].copy()}))
    for number in range(200):
        queue.start_async(X + number, number)
    queue.wait_all()
    assert_same(np.stack([results[n] for n in range(200)]), np.stack([-X - n for n in range(200)]))


def test_the_answer_is_the_same_before_and_after_the_handover(core, gpu):
    # In f16 these weights would be off by 1e-4, and these sums would overflow.
    x, weights = 1e4 * noise(4, 256), {"w": noise(256, 32)}
    model = make_model("p = MatMul(x, w)\ny = Relu(p)", {"x": x}, weights, dynamic=True)
    compiled = core.compile_model(model.SerializeToString(), f"AUTO:{gpu},CPU")
    before = compiled(x)[0]
    was_on = compiled.get_property(properties.execution_devices)
    wait_for_handover(compiled)
    assert compiled.get_property(properties.execution_devices) == [gpu]
    if was_on != ["(CPU)"]:  # the kernels were ready at once
        before = core.compile_model(model.SerializeToString(), "CPU")(x)[0]
    assert_same(compiled(x)[0], before, rtol=0, atol=2e-6 * before.max())


def test_a_bad_index_on_the_gpu_is_not_its_failure(core, gpu):
    model = make_model("y = Gather(table, i)", {"i": np.array([0])}, {"table": noise(2)})
    config = dict([intel_auto.enable_startup_fallback(False)])
    compiled = core.compile_model(model.SerializeToString(), f"AUTO:{gpu},CPU", config)
    with pytest.raises(ferrule.Error, match="index 7"):
        compiled(np.array([7]))
    assert compiled.get_property(properties.execution_devices) == [gpu]


def test_a_gpu_that_runs_out_of_memory_or_is_lost_in_a_fork_is_replaced(
    run_python, save_graph, monkeypatch
):
    monkeypatch.setenv("OCL_ICD_VENDORS", "pocl.icd")
    monkeypatch.setenv("POCL_MEMORY_LIMIT", "1")  # GiB, of which a buffer may have a quarter
    script = """
import os, signal, sys, numpy as np, ferrule
core, small = ferrule.Core(), np.ones(3, np.float32)
def report(compiled, x):
    request = compiled.create_infer_request()
    request.start_async(x, share_inputs=True)
    request.wait()
    print(request.results[0], *compiled.get_property("EXECUTION_DEVICES"), flush=True)
auto = core.compile_model(sys.argv[1], "AUTO:GPU,CPU", {"ENABLE_STARTUP_FALLBACK": False})
multi = core.compile_model(sys.argv[1], "MULTI:GPU,CPU", {"SCHEDULE_POLICY": "ROUND_ROBIN"})
if os.fork() == 0:
    signal.alarm(60)
    report(auto, small)
    report(multi, small)
    del auto, multi
    os._exit(0)
assert os.wait()[1] == 0
report(auto, small)
report(auto, np.zeros(1 << 29, np.float32))
"""
    model = save_graph("""
        first (float[n] x) => (float y) <int64 zero = {0}> { y = Gather(x, zero) }""")
    assert run_python(script, model).splitlines() == ["1.0 CPU", "1.0 CPU", "1.0 GPU", "0.0 CPU"]


def test_a_process_may_fork_and_end_while_the_gpu_compiles(run_python, negate_model):
    script = """
import os, signal, sys, numpy as np, ferrule
compiled = ferrule.Core().compile_model(sys.argv[1], "AUTO:GPU,CPU")
if os.fork() == 0:
    signal.alarm(60)
    print(compiled(np.ones((2, 3), np.float32))[0].sum(), flush=True)
    del compiled
    os._exit(0)
assert os.wait()[1] == 0
"""
    assert run_python(script, negate_model) == "-6.0\n"


def test_a_model_with_control_flow_goes_to_the_cpu(core, save_graph):
    model = save_graph("""
        choice (bool c, float[3] x) => (float[3] y) {
            y = If(c) <then_branch = yes () => (float[3] a) { a = Neg(x) },
                       else_branch = no () => (float[3] b) { b = Abs(x) }>
        }""")
    for name in ("AUTO", "AUTO:GPU,CPU", "MULTI:GPU,CPU"):
        compiled = core.compile_model(model, name)
        assert compiled.get_property(properties.execution_devices) == ["CPU"]
        assert_same(compiled([np.array(True), X[0]])[0], -X[0])


def test_an_absent_gpu_is_an_error_only_if_it_is_named(run_python, power_model, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", "absent.icd")
    script = """
import sys, ferrule
core = ferrule.Core()
model = core.read_model(sys.argv[1])
model.reshape([512, 512])
print(*core.compile_model(model).get_property("EXECUTION_DEVICES"))
try:
    core.compile_model(model, "AUTO:GPU,CPU")
except ferrule.Error as error:
    print(error)
"""
    chosen, error = run_python(script, power_model).splitlines()
    assert chosen == "CPU"
    assert re.fullmatch("AUTO:GPU,CPU: GPU is not available: .*; available: CPU", error)


@pytest.fixture
def bench(cli, negate_model, tmp_path):
    def run(flags, config=None):
        (tmp_path / "given.json").write_text(json.dumps(config or {}))
        common = "-niter 8 -data_shape [2,3] -load_config given.json -dump_config dumped.json"
        process = cli("bench", "-m", negate_model, *common.split(), *flags.split())
        assert process.returncode == 0, process.stderr
        return process, json.loads((tmp_path / "dumped.json").read_text())

    return run


def test_bench_applies_the_config_for_auto(bench, gpu):
    process, dumped = bench(f"-d AUTO:{gpu},CPU", {"AUTO": FOR_AUTO})
    assert FOR_AUTO.items() <= dumped["AUTO"].items()
    assert dumped[gpu]["LOG_LEVEL"] == "LOG_DEBUG"
    assert re.search(r"ENABLE_STARTUP_FALLBACK +NO +\(load_config section AUTO\)", process.stderr)
    assert f"Execution Devices:['{gpu}']" in process.stdout


def test_bench_applies_the_config_for_multi_and_can_load_what_it_dumps(bench, gpu):
    process, dumped = bench(f"-d MULTI:{gpu},CPU", FOR_MULTI)
    assert f"using 1 streams for CPU, 3 streams for {gpu}" in process.stdout
    assert re.search(rf"  {gpu}:\n(.*\n)*.*    NUM_STREAMS: 3\n", process.stdout)
    assert dumped["MULTI"]["SCHEDULE_POLICY"] == "ROUND_ROBIN"
    assert bench("-d MULTI", dumped)[1] == dumped


def test_benchs_flags_can_be_for_each_device_and_beat_the_file(bench, gpu):
    flags = "-hint cumulative_throughput -nstreams CPU:1,gpu:4 -nthreads 1 -infer_precision GPU:f32"
    process, dumped = bench(f"-d AUTO:{gpu},CPU {flags}", {"GPU": {"NUM_STREAMS": 3}})
    assert f"Execution Devices:['{gpu}', 'CPU']" in process.stdout
    assert (dumped["CPU"]["NUM_STREAMS"], dumped[gpu]["NUM_STREAMS"]) == ("1", "4")
    assert dumped["CPU"]["INFERENCE_NUM_THREADS"] == "1"
    assert dumped["AUTO"]["PERFORMANCE_HINT"] == "CUMULATIVE_THROUGHPUT"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-d MULTI:CPU -nstreams GPU:2", "-nstreams has 'GPU:2', but the device is MULTI:CPU"),
        ("-d AUTO -nstreams CPU:2,4", "-nstreams has '4'"),
        ("-d AUTO:GPU -nthreads 2", "INFERENCE_NUM_THREADS is not a property of AUTO:GPU"),
        ("-d MULTI:CPU,", "a device's name is missing"),
    ],
)
def test_bench_names_a_mistake(cli, negate_model, flags, message):
    process = cli("bench", "-m", negate_model, "-niter", "1", *flags.split())
    assert process.returncode == 1
    assert message in process.stderr


def test_explain_waits_for_the_handover(cli, gpu, negate_model):
    text = cli("explain", negate_model, "-d", f"AUTO:{gpu},CPU").stdout
    assert f"{gpu} takes over from CPU" in text
    assert f"\n    {gpu}\n" in text
