"""Threads, the GIL and fork."""

import contextlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ferrule

# Bounds a loop that should end far sooner, so that a fault fails rather than hangs.
ATTEMPTS = 10_000
IDENTITY = np.eye(128, dtype=np.float32)


@contextlib.contextmanager
def while_another_thread_is_in(call):
    """Repeats `call` on a thread. Python is told not to switch threads by itself, so the body can
    start only when `call` releases the GIL, or the attempts run out. Yields which it was."""
    stop = threading.Event()

    def repeat():
        for _ in range(ATTEMPTS):
            call()
            if stop.is_set():
                return

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    thread = threading.Thread(target=repeat)
    try:
        thread.start()
        yield thread.is_alive()
    finally:
        stop.set()
        thread.join()
        sys.setswitchinterval(interval)


def test_many_threads_call_one_model(core, digits_folder):
    compiled = core.compile_model(digits_folder / "digits.onnx")
    pixels = np.load(digits_folder / "pixels.npy")
    expected = compiled(pixels)[0]
    starts = list(range(10)) * 200
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda start: compiled(pixels[start:])[0], starts))
    for start, result in zip(starts, results, strict=True):
        assert_allclose(result, expected[start:], atol=1e-6)


@pytest.mark.parametrize("work", ["read", "read bytes", "compile", "call", "infer", "wait"])
def test_the_gil_is_released(core, power_model, work):
    contents = power_model.read_bytes()
    model = core.read_model(contents)
    compiled = core.compile_model(model)
    request = compiled.create_infer_request()
    calls = {
        "read": lambda: core.read_model(power_model),
        "read bytes": lambda: core.read_model(contents),
        "compile": lambda: core.compile_model(model),
        "call": lambda: compiled(IDENTITY),
        "infer": lambda: request.infer(IDENTITY),
        "wait": lambda: (request.start_async(IDENTITY), request.wait()),
    }
    with while_another_thread_is_in(calls[work]) as was_released:
        assert was_released


def test_a_running_request_refuses_other_threads(core, power_model):
    request = core.compile_model(power_model).create_infer_request()
    with while_another_thread_is_in(lambda: request.infer(IDENTITY)):
        for touch in (request.infer, request.get_input_tensor, lambda: request.results):
            with pytest.raises(ferrule.Error, match="busy"):
                touch()
    assert_allclose(request.results[0], IDENTITY)


def test_cancel_stops_one_inference(core, power_model):
    request = core.compile_model(power_model).create_infer_request()

    def infer_until_cancelled():
        for _ in range(ATTEMPTS):
            request.infer(IDENTITY)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(infer_until_cancelled)
        while not future.done():
            request.cancel()
    with pytest.raises(ferrule.Error, match="cancel"):
        future.result()
    assert_allclose(request.infer(IDENTITY)[0], IDENTITY)


@pytest.mark.parametrize("hint", ["LATENCY", "THROUGHPUT"])
def test_fork_after_use(run_python, power_model, hint):
    script = """
import os, sys, ferrule, numpy
from queue import SimpleQueue

compiled = ferrule.Core().compile_model(sys.argv[1], "CPU", {"PERFORMANCE_HINT": sys.argv[2]})
queue = ferrule.AsyncInferQueue(compiled)
identity = numpy.eye(128, dtype="f4")

def run():
    assert (compiled(-identity)[0] == -identity).all()
    outputs = SimpleQueue()
    queue.set_callback(lambda request, _: outputs.put(request.results[0]))
    queue.start_async(-identity)
    assert (outputs.get() == -identity).all()
    queue.wait_all()

def destroy():
    global compiled, queue
    del compiled, queue

run()
for job in (run, destroy):
    if os.fork() == 0:
        job()
        sys.exit()
    print(os.wait()[1], flush=True)
    run()
"""
    assert run_python(script, power_model, hint) == "0\n0\n"


def test_a_job_that_spans_a_fork_ends_in_the_parent_and_fails_in_the_child(run_python, power_model):
    script = """
import os, sys, ferrule, numpy

request = ferrule.Core().compile_model(sys.argv[1]).create_infer_request()
sys.setswitchinterval(1000)
for _ in range(2):
    request.wait()
    request.start_async(numpy.eye(256))
if os.fork() == 0:
    try:
        request.wait()
    except ferrule.Error as error:
        print(error)
    sys.exit()
request.wait()
print(os.wait()[1], request.results[0].trace())
"""
    expected = "the job was started before the process forked\n0 256.0\n"
    assert run_python(script, power_model) == expected


def test_exit_while_daemon_threads_are_calling(run_python, power_model):
    script = """
import sys, threading, ferrule, numpy

compiled = ferrule.Core().compile_model(sys.argv[1])
identity = numpy.eye(16, dtype="f4")
serving = threading.Semaphore(0)

def serve():
    while True:
        compiled(identity)
        serving.release()

for _ in range(4):
    threading.Thread(target=serve, daemon=True).start()
for _ in range(100):
    serving.acquire()
print("leaving")
"""
    assert run_python(script, power_model) == "leaving\n"
