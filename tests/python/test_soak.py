"""Threads, queues, callbacks that raise, cancels and the garbage collector, all at once."""

import gc
import random
import time
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferrule

SECONDS = 1.5
THREADS = 6


class CallbackError(Exception):
    pass


class Client:
    """Its queue's callback makes a cycle, which only the garbage collector can free."""

    def __init__(self, compiled, dice):
        self.compiled, self.dice = compiled, dice
        self.queue = ferrule.AsyncInferQueue(compiled, dice.randint(1, 3))
        self.queue.set_callback(self.take_result)
        self.ends = Counter()

    def make_input(self):
        shape = self.dice.randint(1, 20), self.dice.randint(1, 20)
        return np.full(shape, self.dice.random(), "f4")

    def take_result(self, request, job):
        number, x, raises = job
        assert_array_equal(request.results[0], -x)
        self.ends[number] += 1
        if raises:
            raise CallbackError

    def call(self):
        x = self.make_input()
        with pytest.raises(ferrule.Error, match="rank"):
            self.compiled(x[0])
        assert_array_equal(self.compiled(x.tolist())[0], -x)

    def fill_the_queue(self):
        self.ends.clear()
        jobs = self.dice.randint(1, 10)
        # It is the last, so that `wait_all` is where the error comes out.
        raises = self.dice.random() < 0.3
        for number in range(jobs):
            x = self.make_input()
            self.queue.start_async(x, (number, x, raises and number == jobs - 1), number % 2 == 0)
        if raises:
            with pytest.raises(CallbackError):
                self.queue.wait_all()
        self.queue.wait_all()
        assert self.ends == Counter(range(jobs))

    def cancel(self):
        request, x, ends = self.compiled.create_infer_request(), self.make_input(), []
        request.set_callback(ends.append, "answered")
        request.start_async(x)
        request.cancel()
        try:
            request.wait()
        except ferrule.Cancelled:
            ends.append("cancelled")
        assert len(ends) == 1
        assert_array_equal(request.infer(x)[0], -x)

    def abandon_a_job(self):
        request = self.compiled.create_infer_request()
        request.set_callback(lambda _: (request, self))
        request.start_async(self.make_input(), share_inputs=True)


def soak(model, seconds):
    """Returns weak references to the clients."""
    devices = ["CPU", "MULTI:BATCH:CPU(2),CPU", "AUTO:BATCH:CPU(2),CPU"]

    def compile_for(device):
        config = {"AUTO_BATCH_TIMEOUT": 1} if "BATCH" in device else {}
        return ferrule.Core().compile_model(model, device, config)

    shared = [compile_for(device) for device in devices]
    end = time.monotonic() + seconds

    def work(seed):
        dice, clients = random.Random(seed), []
        while not clients or time.monotonic() < end:
            client = Client(dice.choice(shared), dice)
            clients.append(weakref.ref(client))
            actions = [client.call, client.fill_the_queue, client.cancel, client.abandon_a_job]
            for action in dice.choices(actions, k=20):
                action()
            shared[dice.randrange(len(shared))] = compile_for(dice.choice(devices))
            gc.collect(dice.randrange(2))
        return clients

    with ThreadPoolExecutor(THREADS) as pool:
        return [client for clients in pool.map(work, range(THREADS)) for client in clients]


def test_every_result_is_right_and_everything_is_freed(negate_model):
    clients = soak(negate_model, SECONDS)
    deadline = time.monotonic() + 60  # for the abandoned jobs
    while any(client() for client in clients):
        assert time.monotonic() < deadline
        gc.collect()
