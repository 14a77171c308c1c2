"""What each property does to the process: its threads, its CPU time, its memory and its stderr."""

import os
import time
from pathlib import Path

import numpy as np
import pytest
from small_models import make_model, noise

import ferrule

IDENTITY = np.eye(256, dtype=np.float32)
THROUGHPUT = {"PERFORMANCE_HINT": "THROUGHPUT"}
ONE_THREAD = {"INFERENCE_NUM_THREADS": 1}
# Hyper-threading is named so that two processors of one core count as two.
TWO_THREADS = {"INFERENCE_NUM_THREADS": 2, "ENABLE_HYPER_THREADING": True}

needs_two_processors = pytest.mark.skipif(
    ferrule.Core().get_property("CPU", "MAX_NUM_THREADS") < 2, reason="needs two processors"
)


def thread_ids():
    return {int(task.name) for task in Path("/proc/self/task").iterdir()}


@pytest.fixture
def core():
    """Not the shared one: the models of a Core share their threads."""
    return ferrule.Core()


def streams_used(compiled):
    streams = set()
    queue = ferrule.AsyncInferQueue(compiled, 4)
    queue.set_callback(lambda request, _: streams.add(request.profiling_info[0].stream))
    for _ in range(8):
        queue.start_async(IDENTITY)
    queue.wait_all()
    return streams


def cpu_share(work):
    """The process's CPU time over the wall time."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return (time.process_time() - cpu) / (time.perf_counter() - wall)


def falls_idle():
    """Workers spin for a moment before they sleep."""
    return any(cpu_share(lambda: time.sleep(0.02)) < 0.01 for _ in range(50))


@pytest.mark.parametrize(
    ("on_core", "config"),
    [
        ((ONE_THREAD,), {}),
        (("CPU", ONE_THREAD), {}),
        (({},), ONE_THREAD),
        (({},), ONE_THREAD | THROUGHPUT),
        (({},), {"DEVICE_PROPERTIES": {"CPU": ONE_THREAD}}),
        (({},), {"DEVICE_PROPERTIES": "{CPU:{INFERENCE_NUM_THREADS:1}}"}),
        (({},), ferrule.load_config('{"CPU": {"INFERENCE_NUM_THREADS": "1"}}')),
    ],
    ids=["core", "device", "compile", "throughput", "nested", "nested text", "load_config"],
)
def test_one_thread_by_each_route(core, power_model, on_core, config):
    before = thread_ids()
    core.set_property(*on_core)
    compiled = core.compile_model(power_model, "CPU", config)
    assert compiled.get_property("INFERENCE_NUM_THREADS") == 1
    assert falls_idle()
    assert cpu_share(lambda: compiled(IDENTITY)) < 1.2
    assert thread_ids() <= before


@needs_two_processors
@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_second_thread_is_pinned_on_request(core, power_model, is_pinned):
    before = thread_ids()
    compiled = core.compile_model(
        power_model, "CPU", TWO_THREADS | {"ENABLE_CPU_PINNING": is_pinned}
    )
    compiled(IDENTITY)
    assert falls_idle()
    affinities = [os.sched_getaffinity(worker) for worker in thread_ids() - before]
    assert {len(affinity) == 1 for affinity in affinities} == {is_pinned}


@needs_two_processors
@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, {0}),
        ({"NUM_STREAMS": 2}, {0, 1}),
        (THROUGHPUT, {0, 1}),
        (THROUGHPUT | {"NUM_STREAMS": 1}, {0}),
        (THROUGHPUT | {"PERFORMANCE_HINT_NUM_REQUESTS": 1}, {0}),
    ],
)
def test_jobs_spread_over_the_streams(core, power_model, config, expected):
    compiled = core.compile_model(power_model, "CPU", TWO_THREADS | {"PERF_COUNT": True} | config)
    assert streams_used(compiled) == expected
    assert compiled.get_property("NUM_STREAMS") == len(expected)


@pytest.mark.parametrize("hint", ["LATENCY", "THROUGHPUT"])
def test_no_thread_leaves_the_affinity_mask(run_python, power_model, hint):
    script = """
import os, sys

mask = {max(os.sched_getaffinity(0))}
os.sched_setaffinity(0, mask)
import ferrule, numpy

config = {"PERFORMANCE_HINT": sys.argv[2], "ENABLE_CPU_PINNING": True}
compiled = ferrule.Core().compile_model(sys.argv[1], "CPU", config)
queue = ferrule.AsyncInferQueue(compiled)
queue.start_async(numpy.eye(128))
queue.wait_all()
print(compiled.get_property("INFERENCE_NUM_THREADS"), compiled.get_property("NUM_STREAMS"))
print(all(os.sched_getaffinity(int(task)) == mask for task in os.listdir("/proc/self/task")))
"""
    assert run_python(script, power_model, hint) == "1 1\nTrue\n"


@pytest.mark.parametrize("config", [{}, THROUGHPUT])
def test_an_idle_model_uses_no_cpu(core, power_model, config):
    compiled = core.compile_model(power_model, "CPU", config | {"PERF_COUNT": True})
    streams_used(compiled)
    assert falls_idle()


@needs_two_processors
def test_a_second_stream_shares_the_weights(run_python, tmp_path):
    weights = noise(2048, 2048)
    model = make_model("y = MatMul(x, w)", {"x": noise(64, 2048)}, {"w": weights})
    (tmp_path / "wide.onnx").write_bytes(model.SerializeToString())
    script = """
import os, sys, ferrule, numpy

config = {"NUM_STREAMS": sys.argv[2], "ENABLE_HYPER_THREADING": True, "PERF_COUNT": True}
queue = ferrule.AsyncInferQueue(ferrule.Core().compile_model(sys.argv[1], "CPU", config), 2)
streams = set()
queue.set_callback(lambda request, _: streams.add(request.profiling_info[0].stream))
while len(streams) < int(sys.argv[2]):
    queue.start_async(numpy.ones((64, 2048), "f4"))
queue.wait_all()
print(int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE"))
"""
    one, two = (int(run_python(script, tmp_path / "wide.onnx", count)) for count in "12")
    assert two - one < weights.nbytes / 2


@pytest.mark.parametrize("is_on", [False, True])
def test_steps_are_timed_only_on_request(core, negate_model, is_on):
    request = core.compile_model(negate_model, "CPU", {"PERF_COUNT": is_on}).create_infer_request()
    request.infer([[1.0]])
    assert bool(request.profiling_info) == is_on


@pytest.mark.parametrize(
    ("environment", "config", "is_logged"),
    [
        ("", {}, False),
        ("", {"LOG_LEVEL": "LOG_WARNING"}, False),
        ("", {"LOG_LEVEL": "LOG_INFO"}, True),
        ("LOG_INFO", {}, True),
        ("LOG_INFO", {"LOG_LEVEL": "LOG_NONE"}, False),
    ],
)
def test_the_explanation_is_logged_only_on_request(
    core, negate_model, monkeypatch, capfd, environment, config, is_logged
):
    monkeypatch.setenv("FERRULE_LOG_LEVEL", environment)
    compiled = core.compile_model(negate_model, "CPU", config)
    compiled([[1.0]])
    stdout, stderr = capfd.readouterr()
    assert (stdout, bool(stderr)) == ("", is_logged)
    assert all(line in stderr for line in compiled.explain().splitlines()) == is_logged
