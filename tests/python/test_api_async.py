"""Asynchronous requests, and the queue of them."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferrule

ONES = np.ones((2, 3), np.float32)
# Keeps the power model busy for far longer than the few calls that a test makes meanwhile.
SLOW_INPUT = np.eye(768, dtype=np.float32)
THROUGHPUT = {"PERFORMANCE_HINT": "THROUGHPUT"}
# Turns a hang into a failure.
PATIENCE = 60


@pytest.fixture
def compiled(core, negate_model):
    return core.compile_model(negate_model, "CPU", THROUGHPUT)


@pytest.fixture
def negation(compiled):
    return compiled.create_infer_request()


@pytest.fixture
def queue(compiled):
    return ferrule.AsyncInferQueue(compiled, 3)


def test_a_request_reads_a_copy_of_its_inputs(core, power_model):
    request = core.compile_model(power_model).create_infer_request()
    x = np.eye(128, dtype=np.float32)
    request.start_async(x)
    x[:] = 0
    request.wait()
    assert_array_equal(request.results[0], np.eye(128))


def test_shared_inputs_are_read_in_place_and_kept_until_replaced(negation):
    x = ONES.copy()
    reference = weakref.ref(x)
    negation.start_async(x, share_inputs=True)
    del x
    negation.wait()
    assert np.shares_memory(negation.get_input_tensor().data, reference())
    negation.infer(ONES)
    assert reference() is None


def test_a_call_cannot_mix_its_inputs_with_an_earlier_calls(core, arithmetic_model):
    request = core.compile_model(arithmetic_model).create_infer_request()
    request.start_async([ONES, ONES])
    request.wait()
    with pytest.raises(ferrule.Error, match="'right' is missing"):
        request.start_async({"left": ONES})
    request.set_tensor("right", ferrule.Tensor(2 * ONES))
    request.start_async({"left": ONES})
    request.wait()
    assert_array_equal(request.results["total"], 3 * ONES)


def test_a_running_job_can_be_polled_and_cancelled(core, power_model):
    request = core.compile_model(power_model).create_infer_request()
    calls = []
    request.set_callback(calls.append, "done")
    request.start_async(SLOW_INPUT)
    assert not request.wait_for(0)
    for touch in (request.start_async, request.infer, lambda: request.results):
        with pytest.raises(ferrule.Error, match="busy"):
            touch()
    request.cancel()
    with pytest.raises(ferrule.Cancelled, match="cancel"):
        request.wait()
    request.start_async(np.eye(2))
    assert request.wait_for(float("inf"))
    assert calls == ["done"]


def test_a_callback_runs_though_no_thread_waits(negation):
    received = SimpleQueue()
    negation.set_callback(received.put, "standing")
    for userdata, expected in [(None, "standing"), ("given", "given")]:
        negation.start_async(ONES, userdata)
        assert received.get(timeout=PATIENCE) == negation.userdata == expected


def test_a_callback_may_start_its_request_again(negation):
    outputs = []

    def go_round_again(_):
        outputs.append(negation.results[0][0, 0])
        if len(outputs) < 100:
            negation.start_async(negation.results[0])

    negation.set_callback(go_round_again)
    negation.start_async(ONES)
    negation.wait()
    assert outputs == [-1, 1] * 50


def test_a_callbacks_error_is_raised_once_as_itself(negation, queue):
    error = LookupError("mine")

    def fail(*_):
        raise error

    for runner, wait in [(negation, negation.wait), (queue, queue.wait_all)]:
        runner.set_callback(fail)
        runner.start_async(ONES)
        with pytest.raises(LookupError) as raised:
            wait()
        assert raised.value is error
        assert raised.traceback[-1].name == "fail"
        wait()


def test_a_failed_job_is_reported_and_spares_the_others(core, save_graph):
    graph = "pick (float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"
    queue = ferrule.AsyncInferQueue(core.compile_model(save_graph(graph)), 3)
    finished = set()
    queue.set_callback(lambda _, index: finished.add(index))
    for index in (0, 7, 2):
        queue.start_async([ONES[0], [index]], index)
    with pytest.raises(ferrule.Error, match="7"):
        queue.wait_all()
    assert finished == {0, 2}


def test_a_queue_is_a_sequence_of_requests(compiled, queue):
    optimal = compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
    assert len(ferrule.AsyncInferQueue(compiled)) == optimal
    assert list(queue) == [queue[0], queue[1], queue[-1]]
    with pytest.raises(IndexError):
        queue[3]
    with pytest.raises(ferrule.Error, match="0 or more"):
        ferrule.AsyncInferQueue(compiled, -1)


def test_the_idle_request_is_the_one_that_starts_next(queue):
    for job in range(7):
        index = queue.get_idle_request_id()
        queue[index].set_input_tensor(ferrule.Tensor(job * ONES))
        queue.start_async(userdata=job)
        queue.wait_all()
        assert queue.userdata[index] == job
        assert_array_equal(queue[index].results[0], -job * ONES)


def test_many_threads_feed_one_queue(queue):
    outputs = {}
    queue.set_callback(lambda request, job: outputs.update({job: request.results[0]}))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: queue.start_async(job * ONES, job), range(2000)))
    queue.wait_all()
    assert {job: y[0, 0] for job, y in outputs.items()} == {job: -job for job in range(2000)}


def test_a_request_is_taken_until_its_callback_returns(queue):
    # A callback that ran inside one of these calls would find the lock held by its own thread.
    lock = threading.Lock()
    queue.set_callback(lambda *_: lock.acquire(timeout=PATIENCE) and lock.release())
    with lock:
        for _ in queue:
            assert queue.is_ready()
            queue.start_async(ONES)
        assert not queue.is_ready()
    queue.wait_all()
    assert queue.is_ready()


def test_a_callback_that_would_wait_for_itself_fails(compiled):
    queue = ferrule.AsyncInferQueue(compiled, 1)
    queue.set_callback(lambda *_: queue.start_async(ONES))
    queue.start_async(ONES)
    with pytest.raises(ferrule.Error, match="this callback"):
        queue.wait_all()


def test_jobs_outlive_their_queue_and_model(core, power_model):
    finished = SimpleQueue()
    queue = ferrule.AsyncInferQueue(core.compile_model(power_model), 2)
    queue.set_callback(lambda request, _: finished.put(request.results[0].trace()))
    for size in (128, 64):
        queue.start_async(np.eye(size, dtype=np.float32), share_inputs=True)
    del queue
    assert {finished.get(timeout=PATIENCE) for _ in range(2)} == {128, 64}


def test_a_cycle_through_a_callback_is_freed(compiled):
    class Server:
        def __init__(self):
            self.queue = ferrule.AsyncInferQueue(compiled)
            self.queue.set_callback(lambda *_: self)

    reference = weakref.ref(Server())
    gc.collect()
    assert reference() is None


def test_ctrl_c_interrupts_a_wait_and_exit_does_not_hang(run_python, power_model):
    script = """
import signal, sys, ferrule, numpy

queue = ferrule.AsyncInferQueue(ferrule.Core().compile_model(sys.argv[1]), 4)
queue.set_callback(lambda request, _: request.start_async())
signal.signal(signal.SIGALRM, signal.default_int_handler)
for request in queue:
    request.start_async(numpy.eye(256))
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    queue.wait_all()
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run_python(script, power_model) == "interrupted\n"


def test_exit_while_a_callback_is_running(run_python, negate_model):
    script = """
import sys, threading, time, ferrule

def linger(entered):
    entered.set()
    while True:
        time.sleep(0)

request = ferrule.Core().compile_model(sys.argv[1]).create_infer_request()
request.set_callback(linger, threading.Event())
request.start_async([[1.0]])
print(request.userdata.wait())
"""
    assert run_python(script, negate_model) == "True\n"
